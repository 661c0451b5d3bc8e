"""How one layer of config goes over another."""

from typing import Any

from nox_tiers.config.shape import is_addition

Raw = dict[str, Any]

_OF_SOURCE = ("stamp", "inputs", "python")
# Setting one key of a group drops the inherited others, with the keys that only they use.
_ALTERNATIVES: list[dict[str, tuple[str, ...]]] = [
    {"paths": ("markers",), "modules": ("markers",), "command": ("junit",)},
    {"spec": _OF_SOURCE, "script": _OF_SOURCE, "build": _OF_SOURCE, "entry-point": ()},
    {"npm": (), "pypi": (), "url": ("sha256",)},
    {"tcp": (), "http": (), "command": ()},
]
# Tables whose keys are the user's own names, however much they look like ours, and for how many
# levels down. A matrix has names of its own, and below each the names of its rows.
_NAMED = dict.fromkeys(("env", "exports", "files", "secrets", "covers", "host-checks"), 1)
_NAMED |= dict.fromkeys(("with", "permissions"), 1)
_NAMED |= dict.fromkeys(("tier", "secret", "runtime", "service", "job", "repo"), 1) | {"matrix": 2}


def merge(lower: Raw, upper: Raw, *, named: int = 0) -> Raw:
    """Tables merge by key, `{add = [...]}` extends a list, and other values replace."""
    merged = dict(lower) if named else _without_replaced(lower, upper)
    for key, value in upper.items():
        below = named - 1 if named else _NAMED.get(key, 0)
        merged[key] = _merge_value(merged.get(key), value, named=below)
    return merged


def settle(value: Any) -> Any:
    """Turn additions that found nothing to extend into plain lists."""
    if is_addition(value):
        return value["add"]
    if isinstance(value, dict):
        return {key: settle(item) for key, item in value.items()}
    return value


def _merge_value(old: Any, new: Any, *, named: int) -> Any:
    if is_addition(new):
        if isinstance(old, list):
            return old + new["add"]
        if is_addition(old):
            return {"add": old["add"] + new["add"]}
        if isinstance(old, dict):
            return {name: {} for name in new["add"]} | old
        return new
    if isinstance(new, dict) and (isinstance(old, list) or is_addition(old)):
        old = {name: {} for name in settle(old)}  # the short form of `ci.on` or of a matrix
    if isinstance(new, dict) and isinstance(old, dict):
        return merge(old, new, named=named)
    return new


def _without_replaced(lower: Raw, upper: Raw) -> Raw:
    dropped: set[str] = set()
    for group in _ALTERNATIVES:
        if chosen := group.keys() & upper.keys():
            kept = {key for name in chosen for key in (name, *group[name])}
            for name in group.keys() & lower.keys():
                dropped |= {name, *group[name]} - kept
    return {key: value for key, value in lower.items() if key not in dropped}
