"""Replaces the code of some modules in a PyInstaller executable, or exits with the reason why not.

This runs in the Python that froze it: `patch_executable.py EXECUTABLE EDITS.json`.
"""

# mypy: disable-error-code="import-not-found, import-untyped, misc"
from __future__ import annotations

import ast
import json
import marshal
import subprocess
import sys
import zlib
from pathlib import Path
from types import CodeType
from typing import IO, Any

import PyInstaller
from PyInstaller.archive.readers import CArchiveReader
from PyInstaller.archive.writers import CArchiveWriter, ZlibArchiveWriter
from PyInstaller.building.utils import get_code_object

# The writers' methods that are overridden here are private.
_OLDEST = (6, 11)
_NEWEST = (6, 22)


def _needs(file: str, code: CodeType) -> list[object]:
    """All in a module that makes PyInstaller collect something else."""
    source = Path(file).read_bytes()
    # PyInstaller reads the syntax tree, so it follows imports that the compiler drops.
    nodes = ast.walk(ast.parse(source))
    imports = {ast.dump(node) for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom))}
    needs: list[object] = [imports]
    if b"ctypes" in source:
        from PyInstaller.config import CONF
        from PyInstaller.depend.utils import scan_code_for_ctypes

        CONF["pathex"] = []
        needs.append(sorted(scan_code_for_ctypes(code)))
    if any("metadata" in each or "pkg_resources" in each for each in imports):
        from PyInstaller.depend.analysis import PyiModuleGraph

        graph = PyiModuleGraph.__new__(PyiModuleGraph)  # its constructor analyses for seconds
        graph.get_code_using = lambda _package: {file: code}
        needs.append(graph.metadata_required())
    return needs


def _recompiled(edit: dict[str, Any], bundled: CodeType) -> CodeType:
    name = edit["name"]
    level = edit["optimize"]
    old, new = (get_code_object(name, edit[age], optimize=level) for age in ("old", "new"))
    if old != bundled:
        sys.exit(f"the build did not freeze {name} as it is written")
    if _needs(edit["old"], old) != _needs(edit["new"], new):
        sys.exit(f"the imports of {name} changed")
    return _named(new, bundled.co_filename)


def _named(code: CodeType, file: str) -> CodeType:
    inner = (_named(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_consts=tuple(inner), co_filename=file)


def _write_modules(package: Any, name: str, edits: list[dict[str, Any]], target: Path) -> None:
    """Write the PYZ archive again. Entries that stay are copied without being decompressed."""
    archive = package.open_embedded_archive(name)
    content = package.extract(name)
    changed = {edit["name"]: _recompiled(edit, archive.extract(edit["name"])) for edit in edits}

    class Writer(ZlibArchiveWriter):
        def _write_entry(self, file: IO[bytes], module: str, _code: object) -> object:
            kind, start, length = archive.toc[module]
            blob = content[start : start + length]
            if module in changed:
                blob = zlib.compress(marshal.dumps(changed[module]))
            position = file.tell()
            file.write(blob)
            return module, (kind, position, len(blob))

    Writer(str(target), list(archive.toc))


def _write_package(package: Any, replaced: dict[str, bytes], target: Path) -> None:
    content = package.raw_pkg_data()
    cookie = content[-CArchiveReader._COOKIE_LENGTH :]
    table_start = int.from_bytes(cookie[12:16], "big")
    if sum(entry[1] for entry in package.toc.values()) != table_start:
        sys.exit("two files in the executable have the same name")

    class Writer(CArchiveWriter):
        def _write_entry(self, file: IO[bytes], name: str) -> object:
            if name not in package.toc:
                return self._write_blob(file, b"", name, "o")  # an option of the bootloader
            start, stored, length, compressed, kind = package.toc[name]
            if name in replaced:
                return self._write_blob(file, replaced[name], name, kind, compress=compressed)
            position = file.tell()
            file.write(content[start : start + stored])
            return position, stored, length, compressed, kind, name

    python_library = cookie[24:].rstrip(b"\0").decode()
    Writer(str(target), [*package.options, *package.toc], python_library)


def _embed(executable: Path, start: int, package: Path) -> None:
    """Put the archive where PyInstaller puts it on this system."""
    if sys.platform == "linux":
        subprocess.run(["objcopy", "--update-section", f"pydata={package}", executable], check=True)
        return
    if sys.platform == "darwin":
        from PyInstaller.utils import osx

        osx.remove_signature_from_binary(str(executable))
    with executable.open("r+b") as file:
        file.seek(start)
        file.write(package.read_bytes())
        file.truncate()
    if sys.platform == "darwin":
        osx.fix_exe_for_code_signing(str(executable))
        osx.sign_binary(str(executable))


def main(executable: Path, request: Path) -> None:
    if not _OLDEST <= tuple(map(int, PyInstaller.__version__.split(".")[:2])) <= _NEWEST:
        sys.exit(f"the format of PyInstaller {PyInstaller.__version__} is not known")
    package = CArchiveReader(str(executable))
    edits = json.loads(request.read_bytes())
    replaced = {}
    module_edits = []
    for edit in edits:
        if edit["is_script"]:
            bundled = marshal.loads(package.extract(edit["name"]))
            replaced[edit["name"]] = marshal.dumps(_recompiled(edit, bundled))
        else:
            module_edits.append(edit)
    (name,) = (name for name, (*_, kind) in package.toc.items() if kind == "z")
    modules = request.with_suffix(".pyz")
    patched = request.with_suffix(".pkg")
    _write_modules(package, name, module_edits, modules)
    _write_package(package, {**replaced, name: modules.read_bytes()}, patched)
    _embed(executable, package._start_offset, patched)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
