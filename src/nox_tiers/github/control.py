"""The routes that the test kit uses, on the service's own address."""

from werkzeug.wrappers import Response

from .calls import Call, route
from .state import Fault, Refusal

HOST = "127.0.0.1"


@route("POST", HOST, "/repositories/<path:name>")
def _add(call: Call, name: str) -> dict[str, str]:
    call.state.add(name, call.get_json()["private"])
    return _locate(call, name)


@route("GET", HOST, "/repositories/<path:name>")
def _locate(call: Call, name: str) -> dict[str, str]:
    repository = call.state.find(name)
    if not repository:
        raise Refusal(404, f"{name} is not served.")
    return {"path": str(repository.git.path), "default_branch": repository.default_branch}


@route("DELETE", HOST, "/repositories/<path:name>")
def _remove(call: Call, name: str) -> Response:
    call.state.remove(name)
    return Response(status=204)


@route("POST", HOST, "/faults")
def _plan_fault(call: Call) -> dict[str, int]:
    fault = Fault(call.state.next_id(), **call.get_json())
    with call.state.lock:
        call.state.faults.append(fault)
    return {"id": fault.id}


@route("DELETE", HOST, "/faults/<int:number>")
def _drop_fault(call: Call, number: int) -> dict[str, bool]:
    with call.state.lock:
        [fault] = [each for each in call.state.faults if each.id == number]
        call.state.faults.remove(fault)
    return {"met": fault.met}


@route("GET", HOST, "/requests")
def _requests(call: Call) -> dict[str, object]:
    """With no `start`, it only tells where the next request will be."""
    requests = call.state.requests
    total = len(requests)
    return {"total": total, "requests": requests[call.args.get("start", total, type=int) : total]}
