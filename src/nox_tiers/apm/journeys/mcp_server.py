"""An MCP server on standard input and output, with one tool that looks a key up.

    python mcp_server.py TABLE.json

Runtimes start it with few of the test's variables, so it uses only the standard library.
"""

import json
import sys
from pathlib import Path
from typing import Any

TOOL = "look_up"
_DESCRIPTION = {
    "name": TOOL,
    "description": "Return the value that is stored under a key.",
    "inputSchema": {
        "type": "object",
        "properties": {"key": {"type": "string"}},
        "required": ["key"],
    },
    "annotations": {"readOnlyHint": True},
}


def _answer(request: dict[str, Any], table: dict[str, str]) -> dict[str, Any]:
    result: dict[str, Any]
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            server = {"name": "table", "version": "1.0.0"}
            result = {
                "protocolVersion": version,
                "capabilities": {"tools": {}},
                "serverInfo": server,
            }
        case {"method": "ping"}:
            result = {}
        case {"method": "tools/list"}:
            result = {"tools": [_DESCRIPTION]}
        case {"method": "tools/call", "params": {"name": name} as params} if name == TOOL:
            key = params.get("arguments", {}).get("key")
            text = table.get(key, f"There is no key {key!r}.")
            result = {"content": [{"type": "text", "text": text}], "isError": key not in table}
        case _:
            return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


def main() -> None:
    table = json.loads(Path(sys.argv[1]).read_bytes())
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:  # a notification gets no answer
            response = {"jsonrpc": "2.0", "id": request["id"], **_answer(request, table)}
            print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
