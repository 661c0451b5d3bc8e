"""Telling whether an object has changed, without running its code or keeping a copy of it."""

from __future__ import annotations

import gc
from types import ModuleType
from typing import Any

CONTAINERS = (dict, list, set, tuple)
SCALARS = {str, bytes, int, float, bool, type(None)}
FUNCTION_CACHE = "_lru_cache_wrapper"
_SMALL, _HUGE = 20, 5000


def shape_of(value: Any, depth: int = 0) -> object:
    """Equal for two small objects with the same content. Any other is known by its identity."""
    kind = type(value)
    if kind in SCALARS:
        return kind, value
    if depth > 2 or callable(value):
        return id(value)
    if kind is dict and len(value) < _SMALL:
        inner = [part for pair in list(value.items()) for part in pair]
    elif kind in CONTAINERS and len(value) < _SMALL:
        inner = list(value)
    elif kind.__bases__ == (object,) and {"__dict__", "__module__"} <= vars(kind).keys():
        inner = [object.__getattribute__(value, "__dict__")]
    else:
        return id(value)
    return kind, [shape_of(part, depth + 1) for part in inner]


def ids_of(variables: Any) -> dict[str, int]:
    return {
        name: id(value)
        for name, value in list(variables.items())
        if type(value) is not ModuleType and not str(name).startswith(("__", "@"))
    }


def mark_of(value: Any) -> object:
    """Differs once the object holds something else."""
    kind = type(value)
    if kind.__name__ == FUNCTION_CACHE:  # a hit reorders its entries, and is no change
        info = value.cache_info()
        return info.currsize and (info.misses, info.currsize)
    if issubclass(kind, type):
        return ids_of(vars(value))
    if kind in CONTAINERS and len(value) > _HUGE:
        return len(value)
    return hash(tuple(map(id, gc.get_referents(value))))
