"""What a tier's Python processes looked for, read and wrote. A `.pth` file starts it in each.

It is on the path of every interpreter's start, so it imports only what is loaded by then.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
from time import time

# Bound now: a test may patch `os`, or fake the whole file system.
_open, _read, _write, _close, _getcwd = os.open, os.read, os.write, os.close, os.getcwd
_INSTALLED = (sys.prefix, sys.base_prefix, "<", os.path.dirname(__file__))  # noqa: PTH120
_NEVER_INPUTS = (*_INSTALLED, "/proc/", "/dev/", "/sys/")
_HOSTS = ("socket.getaddrinfo", "socket.gethostbyname")
_PROGRAMS = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system")
_EVENTS = frozenset(("open", "os.rename", "sqlite3.connect", "socket.connect", *_HOSTS, *_PROGRAMS))

_seen: "set[tuple[str, str]]" = set()
_run: "_Run | None" = None


class _Run:
    """The run that this process belongs to. A child with no variables asks its ancestors."""

    def __init__(self) -> None:
        self.folder, self.pids = "", [os.getpid(), os.getppid()]
        self.withheld: set[str] = set()
        seed = _SEED
        while self.pids[-1] > 1 and (status := _text(f"/proc/{self.pids[-1]}/stat")):
            if not seed:
                variables = "\0" + _text(f"/proc/{self.pids[-1]}/environ")
                seed = variables.partition("\0TIERS_HOME_SEED=")[2].partition("\0")[0]
            self.pids.append(int(status.rpartition(")")[2].split()[1]))
        if seed:
            self.folder = seed.rpartition(os.sep)[0] + os.sep
            self.withheld = set(_text(f"{self.folder}probe/withheld").split("\0"))


class _Variables(dict):  # type: ignore[type-arg]
    """The store behind `os.environ`. Only a miss reaches our code."""

    def __missing__(self, key: "str | bytes") -> None:
        if (name := os.fsdecode(key)) in _the_run().withheld:
            _note("variable", name)
        raise KeyError(key)


_SEED = os.environ.get("TIERS_HOME_SEED", "")


def watch() -> None:
    if isinstance(os.environ._data, _Variables):  # type: ignore[attr-defined]
        return  # `site` reads a .pth file twice where lib64 links to lib
    variables = _Variables(os.environ._data)  # type: ignore[attr-defined]
    for view in (os.environ, getattr(os, "environb", os.environ)):
        view._data = variables  # type: ignore[union-attr]
    if not sys.pycache_prefix and (folder := _the_run().folder):  # its variables were scrubbed
        sys.pycache_prefix = _text(f"{folder}probe/bytecode") or None
    sys.addaudithook(_audit)
    if hasattr(_signal, "SIGURG"):  # which a process ignores unless it has a handler
        try:  # noqa: SIM105
            _signal.signal(_signal.SIGURG, _write_stack)
        except ValueError:  # a subinterpreter
            pass


def watch_program_lookups() -> None:
    """`shutil.which` raises no audit event."""
    import functools
    import shutil

    which = shutil.which

    @functools.wraps(which)
    def noting(cmd: str, *arguments: int, **options: str) -> "str | None":
        if (found := which(cmd, *arguments, **options)) is None:  # type: ignore[call-overload]
            _note("lookup", os.fsdecode(cmd))
        return found  # type: ignore[no-any-return]

    shutil.which = noting  # type: ignore[assignment]


def forget() -> None:
    """A new test begins, and all that it does counts afresh."""
    _seen.difference_update([each for each in list(_seen) if each[0] not in ("read", "wrote")])


def _audit(event: str, arguments: "tuple[object, ...]") -> None:
    if event in _EVENTS and _run is not _BUSY:
        try:  # noqa: SIM105
            _observe(event, arguments)
        except Exception:  # an exception here would fail the test's own call
            pass


def _observe(event: str, arguments: "tuple[object, ...]") -> None:
    first = arguments[0]
    if event == "open":
        _note_file(first, wrote=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))  # type: ignore[operator]
    elif event in ("os.rename", "sqlite3.connect"):
        _note_file(arguments[1] if event == "os.rename" else first, wrote=True)
    elif event in _HOSTS and isinstance(first, (str, bytes)):
        _note("host", os.fsdecode(first))
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        _note("host", os.fsdecode(arguments[1][0]))
    elif event in _PROGRAMS:
        words = arguments[1] if len(arguments) > 1 else first
        if isinstance(words, (list, tuple)):
            words = " ".join(map(os.fsdecode, words[:3]))
        _note("command", os.fsdecode(words)[:500])  # type: ignore[arg-type]


def _note_file(file: object, *, wrote: bool) -> None:
    if isinstance(file, int):
        return
    path = os.fsdecode(file)  # type: ignore[arg-type]
    if path.startswith(_NEVER_INPUTS) or ".pyc" in path or not (run := _the_run()).folder:
        return
    if not path.startswith(run.folder):
        _note("wrote" if wrote else "read", os.path.join(_getcwd(), path))  # noqa: PTH118
    elif not wrote and path.startswith(f"{run.folder}home"):
        _note("home", path)


def _note(kind: str, name: str) -> None:
    if (kind, name) in _seen or not (run := _the_run()).folder:
        return
    _seen.add((kind, name))
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", __name__):
        frame = frame.f_back
    caller = frame.f_code.co_filename
    is_own = caller == "<string>" or not caller.startswith(_INSTALLED)
    pids = ",".join(map(str, run.pids))
    fields = [kind, name.replace("\0", ""), caller if is_own else "", repr(time()), pids]
    fields.append(frame.f_code.co_name)
    line = ("\0".join(fields) + "\0\0\n").encode(errors="replace")
    try:
        file = _open(f"{run.folder}probe/witnessed", os.O_WRONLY | os.O_APPEND | _BINARY)
        _write(file, line)
        _close(file)
    except OSError:
        pass


def _the_run() -> _Run:
    global _run
    if _run is None:
        _run = _BUSY
        _run = _Run()
    return _run


def _text(path: str) -> str:
    try:
        file = _open(path, os.O_RDONLY)
        try:
            return os.fsdecode(_read(file, 1 << 20))
        finally:
            _close(file)
    except OSError:
        return ""


def _write_stack(number: int, frame: object) -> None:
    import faulthandler

    if folder := _the_run().folder:
        with open(f"{folder}probe/stack-{os.getpid()}", "a") as file:  # noqa: PTH123
            faulthandler.dump_traceback(file)


_BINARY = getattr(os, "O_BINARY", 0)
_BUSY = _Run.__new__(_Run)  # stands in while the real one reads its own files
_BUSY.folder, _BUSY.withheld = "", set()
