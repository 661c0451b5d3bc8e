"""Prints, as JSON, where each package of an editable install lies.

This runs in the project's Python, which may be as old as 3.8. It imports none of the packages.
"""

from __future__ import annotations

import json
import sys
import sysconfig
from importlib.metadata import distributions
from importlib.util import find_spec


def top_level_names() -> set[str]:
    names = set()
    for distribution in distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            names.update((distribution.read_text("top_level.txt") or "").split())
            names.add(distribution.metadata["Name"].lower().replace("-", "_"))
            names.update(entry.value.split(":")[0] for entry in distribution.entry_points)
    return {name.partition(".")[0] for name in names}


def locations() -> dict[str, str]:
    found = {}
    for name in filter(str.isidentifier, top_level_names()):
        spec = find_spec(name)
        if spec and spec.origin and spec.has_location:
            found[name] = next(iter(spec.submodule_search_locations or [spec.origin]))
    # setuptools also maps subpackages, and only its own table names those.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            found = {**getattr(module, "MAPPING", {}), **found}
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return {name: path for name, path in found.items() if not path.startswith(libraries)}


print(json.dumps(locations()))
