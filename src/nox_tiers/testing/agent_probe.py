"""What an agent starts in a contract: a hook or an MCP server that logs how it was started.

    python agent_probe.py hook|mcp FOLDER

Agents start it with few of the test's variables, so it uses only the standard library.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

TOOL = "read_tiers_probe"
_DESCRIPTION = {
    "name": TOOL,
    "description": "Return the value that only this server knows.",
    "inputSchema": {"type": "object", "properties": {}},
    "annotations": {"readOnlyHint": True},
}


def _log(folder: Path, entry: object) -> None:
    # A file for each entry, because an agent may run two hooks at once.
    (folder / f"{os.urandom(8).hex()}.entry").write_text(json.dumps(entry), encoding="utf-8")


def _answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            server = {"name": "probe", "version": "1.0.0"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}}
            return {"result": result | {"serverInfo": server}}
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [_DESCRIPTION]}}
        case {"method": "tools/call", "params": {"name": name}} if name == TOOL:
            value = json.loads((folder / "settings.json").read_bytes())["value"]
            return {"result": {"content": [{"type": "text", "text": value}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def _serve(folder: Path) -> None:
    # Only the variables that the test named: another one may hold a secret.
    names = json.loads((folder / "settings.json").read_bytes())["variables"]
    _log(folder, {name: os.environ.get(name) for name in names})
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:  # a notification gets no answer
            response = {"jsonrpc": "2.0", "id": request["id"], **_answer(request, folder)}
            print(json.dumps(response), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "mcp":
        _serve(Path(sys.argv[2]))
    else:
        _log(Path(sys.argv[2]), str(Path.cwd()))
