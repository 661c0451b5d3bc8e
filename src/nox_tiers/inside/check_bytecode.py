"""Prints the number of each compiled file that may be kept. Only its own Python can load one.

Standard input holds four paths for each: the file, its source, and optionally the compiled file
and the source of a twin, from which it is first copied. It runs on Python 3.8.
"""

# ruff: noqa: PTH103, PTH105, PTH116, PTH120, PTH123
from __future__ import annotations

import marshal
import os
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, source_hash
from types import CodeType

_HEADER = 16
_CHECKED_HASH = 0b11  # https://peps.python.org/pep-0552/
_STANDARD = os.path.dirname(os.__file__) + os.sep


def is_sound(compiled: str, source: str) -> bool:
    """Whether it is whole, and loading it hides no warning that compiling would give."""
    content = _read(compiled)
    if not content.startswith(MAGIC_NUMBER):
        return False
    marshal.loads(content[_HEADER:])
    if source.startswith(_STANDARD) and "site-packages" not in source:
        return True
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compile(_read(source), source, "exec", dont_inherit=True)
    return not caught


def copy_twin(compiled: str, source: str, twin: str, twins_source: str) -> bool:
    """The twin is known to be sound. It fits only if the two sources have the same bytes."""
    text = _read(source)
    content = _read(twin)
    if content.startswith(_time_header(twins_source)):
        header = _time_header(source)
    else:  # pytest 9.2 names the source by its hash
        header = MAGIC_NUMBER + struct.pack("<I", _CHECKED_HASH) + source_hash(text)
        if not content.startswith(header):
            return False
    if text != _read(twins_source):
        return False
    code = _moved(marshal.loads(content[_HEADER:]), source)
    os.makedirs(os.path.dirname(compiled), exist_ok=True)
    partial = f"{compiled}.{os.getpid()}"
    with open(partial, "wb") as file:
        file.write(header + marshal.dumps(code))
    os.replace(partial, compiled)
    return True


def _moved(code: CodeType, source: str) -> CodeType:
    """Tracebacks go by this name, and an older pytest does not correct it on loading."""
    constants = [_moved(c, source) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.replace(co_filename=source, co_consts=tuple(constants))


def _time_header(source: str) -> bytes:
    status = os.stat(source)
    return MAGIC_NUMBER + struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def main() -> None:
    paths = sys.stdin.buffer.read().decode("utf-8", "surrogatepass").split("\0")
    for number in range(len(paths) // 4):
        compiled, source, twin, twins_source = paths[4 * number : 4 * number + 4]
        try:
            if twin:
                keep = copy_twin(compiled, source, twin, twins_source)
            else:
                keep = is_sound(compiled, source)
        except Exception:  # damaged bytecode can raise anything
            keep = False
        if keep:
            print(number)


if __name__ == "__main__":
    main()
