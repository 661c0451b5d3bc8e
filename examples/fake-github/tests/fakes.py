"""GitHub and the agent, each a function over a JSON world. Any other call is rejected."""

import json
from pathlib import Path

from nox_tiers.testing import Reply, write_tree

REPOSITORY = "https://git.example.invalid/team/greeter"


def gh(call, world):
    match call.args:
        case ["issue", "view", number, "--json", "title"]:
            return {"title": world["issues"][number]}
        case ["pr", "list", "--head", branch, "--json", "url"]:
            return [{"url": pull["url"]} for pull in world["pulls"] if pull["head"] == branch]
        case ["pr", "create", "--head", branch, "--title", title, "--fill"]:
            if any(pull["head"] == branch for pull in world["pulls"]):
                return Reply(stderr=f"a pull request for {branch} already exists\n", exit_code=1)
            url = f"{REPOSITORY}/pull/{len(world['pulls']) + 1}"
            world["pulls"].append({"url": url, "head": branch, "title": title})
            return f"{url}\n"


def claude(call, script):
    match call.args:
        case ["-p", _, "--output-format", "stream-json", "--verbose"]:
            write_tree(Path(call.cwd), script.get("files", {}))
            return "".join(f"{json.dumps(event)}\n" for event in _events(script))


def _events(script):
    yield {"type": "system", "subtype": "init", "session_id": "1"}
    yield {
        "type": "assistant",
        "session_id": "1",
        "message": {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "fake",
            "content": [{"type": "text", "text": script["answer"]}],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 10, "output_tokens": 5},
            "context_management": None,
        },
    }
    yield {
        "type": "result",
        "subtype": "success",
        "session_id": "1",
        "is_error": "files" not in script,
        "result": script["answer"],
        "total_cost_usd": 0.25,
    }
