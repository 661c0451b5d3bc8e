"""`[python]`."""

from typing import Annotated, Literal

from nox_tiers.config.schema.base import Name, Table, Variables, matching

_Version = Annotated[
    str, matching(r"(pypy)?3\.\d+(\.\d+)?t?", 'a quoted version like "3.12", "3.14t" or "pypy3.11"')
]


class Python(Table, frozen=True):
    version: _Version | None = None
    """The Python to use. By default, `.python-version` decides, and then `requires-python`."""
    extras: list[Name] = []
    """The project's extras to install."""
    groups: list[Name] = []
    """The dependency groups to install, including those of Poetry and PDM."""
    deps: list[str] = []
    """More requirement lines, such as `"six"`, `"-r tests.txt"` or `"-e ../lib"`."""
    kit: bool = False
    """Install `nox_tiers.testing` too, which needs Python 3.11."""
    project: bool = True
    """Install the project itself, editable."""
    dependencies: bool = True
    """To leave out the project's dependencies, set both this and `project` to `false`."""
    tox: Name | None = None
    """Install what this tox environment holds. `"py"` is the one for the tier's Python."""
    hatch: Name | None = None
    """Install what this hatch environment holds."""
    env: Variables = {}
    """Variables for uv and the build backends, such as `UV_RESOLUTION` or `CFLAGS`."""
    lock: Literal["checked", "frozen"] = "checked"
    """`"frozen"` installs from the lock file without checking that it is current."""
