"""Turning Python's audit events, and the few calls that raise none, into facts."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import FileFinder  # importlib.machinery's, without importlib
from os import fsdecode, sep
from os.path import dirname, isabs, join, normpath
from sys import _getframe

from .log import Log, Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import CodeType, FrameType
    from typing import Any

    from .calls import Calls

_WINDOWS = sys.platform == "win32"  # a test may patch that
_LIBRARY = dirname(os.__file__)
_STANDARD = (
    _LIBRARY + sep,
    join(dirname(_LIBRARY), "python{}{}.zip".format(*sys.version_info)),
    join(sys.base_prefix, "DLLs", ""),
    dirname(__file__) + sep,
    "<frozen ",
)
# A Python outside a virtual environment may have /usr as its prefix, and the project in /usr/src.
_ENVIRONMENT = (sys.prefix + sep,) if sys.prefix != sys.base_prefix else ()
INSTALLED = (*_STANDARD, *_ENVIRONMENT, "<")
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib")
_PACKAGE_FINDERS = (*_IMPORT_SYSTEM, "importlib.metadata", "importlib_metadata", "pkg_resources")
_ASKING_ABOUT_THE_MACHINE = ("platform", "uuid", "ctypes.util")  # with uname and its like
_MAPPING_MODULES = ("os", "collections.abc")
_WRITES = os.O_WRONLY | os.O_RDWR
_ONLY_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_NO_HINTS = ("PATH", "PWD", "OLDPWD", "_", "VIRTUAL_ENV", "PYTHONPYCACHEPREFIX")


def absolute(path: str) -> str:
    return normpath(path if isabs(path) else join(Real.getcwd(), path))


class Events:
    def __init__(self, log: Log, calls: Calls | None) -> None:
        self._log = log
        self._calls = calls
        self._environ = os.environ
        self._outer_test = os.environ.get("PYTEST_CURRENT_TEST")
        self._hinted: dict[tuple[str, ...], str | None] = {}
        self._folders: dict[str, str] = {}
        # Whether an import has nothing to tell beyond its file.
        self._is_plain = not log.settings["all_callers"] and (not calls or calls.sees_functions)
        run = log.settings["run"]
        self._run = run + sep
        self._home = join(run, "home") if run else None  # a worker's is home-gw0
        self._ignored = (*INSTALLED, "/proc/", "/sys/", "/dev/", log.folder)
        for folder in (run, sys.pycache_prefix):
            if folder:
                self._ignored += (folder + sep,)

    def watch(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "exec": self._executed,
            "import": self._extension_loaded,
            "ctypes.dlopen": self._library_loaded,
            "sqlite3.connect": self._database_opened,
            "_winapi.CopyFile2": self._copied,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.chdir": self._entered,
            "os.mkdir": self._folder_made,
            "os.remove": self._removed,
            "os.rmdir": self._removed,
            "os.truncate": self._truncated,
            "os.rename": self._renamed,
            "os.link": self._linked,
            "os.symlink": self._symlinked,
            "subprocess.Popen": self._started,
            "os.exec": self._started_here,
            "os.posix_spawn": self._started_here,
            "os.spawn": self._spawned,
            "os.system": self._shell_started,
            "socket.getaddrinfo": self._resolved,
            "socket.gethostbyname": self._resolved,
            "socket.connect": self._connected,
        }
        guarded = self.guarded

        ignored = self._ignored
        quiet = tuple(prefix for prefix in ignored if prefix != self._run)  # but not the home
        noted = self._log.noted

        # Python calls this for every event. Most are not for us, or come from importing.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in handlers:
                return
            if event == "exec":
                file = getattr(arguments[0], "co_filename", "<")
                if file.startswith(ignored) or (self._is_plain and ("imported", file) in noted):
                    return
            elif event == "open":
                file = arguments[0]
                if type(file) is str and file.startswith(quiet) and ".." not in file:
                    return
            elif event == "import" and not arguments[1]:
                return
            guarded(handlers[event], arguments)

        for name in ("stat", "lstat", "access", "readlink"):
            _Looking(self, os, name)
        for name in ("exists", "lexists", "isfile", "isdir", "islink"):
            if type(getattr(os.path, name)) is type(len):  # on Windows they do not call os.stat
                _Looking(self, os.path, name)
        if os.open in os.supports_dir_fd:
            _Opening(self, os, "open")
        if hasattr(os, "wait4"):
            _Waiting(self, os, "waitpid")
        self._watch_imports()
        if self._log.settings["withheld"]:
            self._watch_variables()
        sys.addaudithook(hook)

    def guarded(self, handler: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        """An exception here would fail the program's own call."""
        try:
            handler(*arguments)
        except (TypeError, ValueError, FileNotFoundError, RecursionError):
            pass  # the call itself will fail, or the working folder is gone
        except Exception:
            self._log.note("blind")

    # Files

    def _name(self, path: Any, dir_fd: int | None = None) -> str:
        """The absolute path, or nothing if it is of no interest."""
        if type(path) is not str:
            if isinstance(path, int):
                return ""
            path = fsdecode(path)
        if path.startswith(self._ignored) and ".." not in path:
            return ""
        if path.lower() == os.devnull:  # on Windows it looks like a file in the working folder
            return ""
        if dir_fd is not None and dir_fd >= 0 and not isabs(path):
            path = join(Real.readlink(f"/proc/self/fd/{dir_fd}"), path)
        whole = absolute(path)
        if (whole + sep).startswith(self._ignored) or "__pycache__" in whole or "\0" in whole:
            return ""
        return whole

    def _note(self, kind: str, name: str, detail: str = "") -> None:
        if name:
            fields = (kind, name, detail, *self._callers())
            if fields not in self._log.noted:
                self._log.noted.add(fields)
                self._log.write(*fields, repr(Real.time()))

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        if mode is None and _getframe(3).f_code is _Opening.__call__.__code__:
            return  # that has seen the folder which the path starts from
        self.opened_at(path, flags, None)

    def opened_at(self, path: Any, flags: int, dir_fd: int | None) -> None:
        name = self._name(path, dir_fd)
        if not name:
            is_read = self._home and not flags & _WRITES and not isinstance(path, int)
            if is_read and self._home and fsdecode(path).startswith(self._home):
                self._hint("home", fsdecode(path))
            return
        if _is_running_it(name, _caller()):
            self._imported(name)  # also if it turns out not to compile
        elif not flags & _ONLY_WRITES:
            self._note("read", name)
        if flags & _WRITES:
            self._wrote(name)

    def _wrote(self, name: str) -> None:
        if name:
            self._note("wrote" if _exists(name) else "created", name)

    def _database_opened(self, database: Any) -> None:
        path = fsdecode(database)
        if path.startswith("file:"):
            from urllib.request import url2pathname

            path = url2pathname(path[5:].partition("?")[0])
        if path and path != ":memory:":
            name = self._name(path)
            self._note("read" if _exists(name) else "created", name)

    def _library_loaded(self, path: Any) -> None:
        if path and dirname(fsdecode(path)):
            self._note("read", self._name(path))

    def _copied(self, source: Any, target: Any, flags: int) -> None:
        self._note("read", self._name(source))
        self._wrote(self._name(target))

    def looked(self, path: Any, dir_fd: int | None, found: bool) -> None:
        name = self._name(path, dir_fd)
        if not name:
            return
        frame = _caller()
        if found and frame.f_globals.get("__name__") == "linecache":
            self._note("read", name)  # it reads a source once, and then only checks it
            return
        self._note("looked", name, "" if found else "absent")
        while not found and frame.f_back and frame.f_code.co_filename.startswith(_STANDARD):
            if frame.f_code.co_name == "which":
                self._hint("lookup", fsdecode(frame.f_locals["cmd"]))
            frame = frame.f_back

    def _listed(self, path: Any) -> None:
        name = self._name(".", path) if isinstance(path, int) else self._name(path or ".")
        if name and str(_caller().f_globals.get("__name__")).startswith(_PACKAGE_FINDERS):
            self._note("looked", name)  # which names it wants there is a fact of its own
        else:
            self._note("listed", name)

    def _entered(self, path: Any) -> None:
        name = self._name(path)
        self._note("looked", name, "" if _exists(name) else "absent")

    def _folder_made(self, path: Any, mode: int, dir_fd: int) -> None:
        name = self._name(path, dir_fd)
        if name:
            self._note("looked" if _exists(name) else "created", name)

    def _removed(self, path: Any, dir_fd: int = -1) -> None:
        name = self._name(path, dir_fd)
        if name and _exists(name):
            self._note("wrote", name)
        else:
            self._note("looked", name, "absent")

    def _truncated(self, path: Any, length: int) -> None:
        self._wrote(self._name(path))

    def _renamed(self, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
        self._linked(source, target, source_fd, target_fd)
        self._removed(source, source_fd)

    def _linked(self, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
        self._note("linked", self._name(source, source_fd))
        self._wrote(self._name(target, target_fd))

    def _symlinked(self, source: Any, target: Any, dir_fd: int) -> None:
        self._linked(join(dirname(fsdecode(target)), fsdecode(source)), target, dir_fd, dir_fd)

    # Imports. They look at files without `os.stat`, and open no source whose bytecode is at hand.

    def _watch_imports(self) -> None:
        find_spec = FileFinder.find_spec

        def find_and_note(finder: Any, fullname: str, target: Any = None) -> Any:
            spec = find_spec(finder, fullname, target)
            if self._folders.get(finder.path) != "":
                self.guarded(self._sought, (finder.path, fullname, spec))
            return spec

        def note_missing_folder(path: str) -> Any:
            self.guarded(self._entered, (path,))
            raise ImportError(path)

        FileFinder.find_spec = find_and_note  # type: ignore[method-assign, assignment]
        sys.path_hooks.append(note_missing_folder)

    def _sought(self, folder: str, module: str, spec: Any) -> None:
        if folder not in self._folders:
            self._folders[folder] = self._name(folder)
        name = self._folders[folder]
        if not name:
            return
        sought = ("sought", name + sep + module.rpartition(".")[2])
        file = spec and spec.origin
        if file and name == folder and self._is_plain and file.endswith(".py"):
            self._log.note_both(sought, ("imported", file))  # as it is about to be
        else:
            self._log.note(*sought)

    def _executed(self, code: CodeType) -> None:
        name = self._name(getattr(code, "co_filename", "<"))
        if name:
            self._imported(name)
            if self._calls:
                self._calls.executed(name)

    def _imported(self, name: str) -> None:
        """Most of a process's facts are imports, so they go without their caller and time."""
        if self._log.settings["all_callers"]:
            self._note("imported", name)
        else:
            self._log.note("imported", name)

    def _extension_loaded(self, module: str, file: str | None, *search_paths: object) -> None:
        if file:
            self._note("read", self._name(file))
            if self._log.settings["extensions"] and not file.startswith(_STANDARD):
                self._hint("started", file)  # what it reads raises no event

    # Programs

    def _started(self, program: Any, command: Any, cwd: Any, env: Mapping[Any, Any] | None) -> None:
        frame = _caller()
        while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if frame.f_globals.get("__name__") in _ASKING_ABOUT_THE_MACHINE:
            return
        if isinstance(command, (str, bytes)):  # Windows quotes it into one line
            command = _split(fsdecode(command))
        words = [fsdecode(word) for word in command]
        folder = absolute(fsdecode(cwd or "."))
        given = self._environ if env is None else env
        search = fsdecode(given.get("PATH", os.defpath))
        path = self._find(fsdecode(program or words[0]), folder, search)
        root = self._log.settings["functions_below"]
        if root:
            for name, value in given.items():
                if root in fsdecode(value) and fsdecode(name) not in _NO_HINTS:
                    self._log.write("told", fsdecode(name))
        if "\0" not in "".join(words):
            self._log.write("started", path, folder, *self._callers(), *self._moment(), *words)

    def ended(self, seconds: float) -> None:
        """Only where the tests run, so that no program counts again as its parent's child."""
        if self._environ.get("PYTEST_CURRENT_TEST", self._outer_test) == self._outer_test:
            return
        frame = _caller()
        command: Any = []
        if frame.f_globals.get("__name__") == "subprocess":
            command = frame.f_locals["self"].args
        if not isinstance(command, (list, tuple)):
            command = fsdecode(command).split()
        words = [fsdecode(word) for word in command[:4]]
        self._log.write("ended", "", repr(seconds), "", "", repr(Real.time()), "", *words)

    def _started_here(self, program: Any, command: Any, env: Any) -> None:
        self._started(program, command, None, env)

    def _spawned(self, mode: int, program: Any, command: Any, env: Any) -> None:
        self._started(program, command, None, env)

    def _shell_started(self, line: Any) -> None:
        shell = self._environ.get("COMSPEC", "") if _WINDOWS else "/bin/sh"
        self._started(shell, [shell, "-c", line], None, None)

    def _find(self, program: str, cwd: str, search: str) -> str:
        suffix = ".exe" if _WINDOWS and "." not in program[-4:] else ""
        folders = [""] if dirname(program) else search.split(os.pathsep)
        for folder in folders:
            path = normpath(join(cwd, folder, program + suffix))
            if Real.access(path, os.X_OK):
                self._note("read", self._name(path))
                return path
            self._note("looked", self._name(path), "" if _exists(path) else "absent")
        return program

    # What the sandbox may have withheld

    def _resolved(self, host: Any, *rest: object) -> None:
        self._hint("host", fsdecode(host))

    def _connected(self, socket: object, address: Any) -> None:
        if isinstance(address, tuple):
            self._resolved(address[0])

    def _watch_variables(self) -> None:
        """`get` and `in` go through this method too."""
        mapping = type(os.environ)
        get_item = mapping.__getitem__
        withheld = self._log.settings["withheld"]

        def get_or_note(variables: Any, key: Any) -> Any:
            __tracebackhide__ = True
            try:
                return get_item(variables, key)
            except KeyError:
                name = fsdecode(key).upper() if _WINDOWS else fsdecode(key)
                if name in withheld and name != "PYTEST_CURRENT_TEST":
                    self.guarded(self._missed_variable, (name,))
                raise

        mapping.__getitem__ = get_or_note  # type: ignore[method-assign]

    def _missed_variable(self, name: str) -> None:
        """What the standard library looks up for itself, as COLUMNS, is not its caller's wish."""
        frame = _caller()
        while frame.f_back and frame.f_globals.get("__name__") in _MAPPING_MODULES:
            frame = frame.f_back
        self._hint("variable", name, is_own=not frame.f_code.co_filename.startswith(_STANDARD))

    def _hint(self, kind: str, subject: str, *, is_own: bool = True) -> None:
        """Once in each test, since a hint names the tests that it concerns."""
        callers = self._callers() if is_own else ("", "")
        fields = (kind, subject.replace("\0", ""), "", *callers)
        test = self._environ.get("PYTEST_CURRENT_TEST")
        if self._hinted.get(fields, "") != test:
            self._hinted[fields] = test
            self._log.write(*fields, *self._moment())

    def _moment(self) -> tuple[str, str]:
        return repr(Real.time()), self._log.lineage()

    def _callers(self) -> tuple[str, str]:
        """The files of the code that asked, and the name of the nearest one's function."""
        files: dict[str, None] = {}
        function = ""
        frame: FrameType | None = _getframe(1)
        while frame:
            code = frame.f_code
            if not code.co_filename.startswith(_STANDARD):
                function = function or getattr(code, "co_qualname", code.co_name)
                files[code.co_filename] = None
                if not self._log.settings["all_callers"]:
                    break
            frame = frame.f_back
        return "\n".join(files), function


class _Wrapper:
    """Stands in for a built-in function. Like one, it does not turn into a method in a class."""

    def __init__(self, events: Events, module: Any, name: str) -> None:
        self._events = events
        self.__wrapped__ = getattr(module, name)
        self.__module__ = module.__name__
        self.__name__ = name
        self.__qualname__ = name
        setattr(module, name, self)
        for ability in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            able = getattr(os, f"supports_{ability}")
            if self.__wrapped__ in able:
                able.add(self)

    def __reduce__(self) -> str:
        return self.__name__


class _Looking(_Wrapper):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        result = None
        try:
            result = self.__wrapped__(*arguments, **options)
            return result
        finally:
            path = arguments[0] if arguments else options.get("path")
            self._events.guarded(self._events.looked, (path, options.get("dir_fd"), bool(result)))


class _Opening(_Wrapper):
    """The audit event of `os.open` lacks its `dir_fd`."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        given = dict(zip(("path", "flags"), arguments), **options)  # noqa: B905 - Python 3.8
        fact = (given.get("path"), given.get("flags"), given.get("dir_fd"))
        self._events.guarded(self._events.opened_at, fact)
        return self.__wrapped__(*arguments, **options)


class _Waiting(_Wrapper):
    """`os.wait4` does the same, and also tells the CPU that the process took."""

    if sys.platform != "win32":
        _wait = staticmethod(os.wait4)

        def __call__(self, pid: int, options: int) -> tuple[int, int]:
            __tracebackhide__ = True
            pid, status, used = self._wait(pid, options)
            if pid:
                self._events.guarded(self._events.ended, (used.ru_utime + used.ru_stime,))
            return pid, status


def _caller() -> FrameType:
    """The nearest frame that is not ours. While Python opens its script there is none."""
    frame = _getframe(1)
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return frame


def _is_running_it(file: str, frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    if module in ("runpy", "zipimport", __name__):  # a script, which may have no suffix
        return file.endswith(".py") or "." not in file.rpartition(sep)[2]
    return file.endswith(".py") and module.startswith(_IMPORT_SYSTEM)


def _exists(path: str) -> bool:
    try:
        Real.lstat(path)
    except OSError:
        return False
    return True


def _split(line: str) -> list[str]:
    """A Windows command line. A quote inside a word is lost, which no use of the words minds."""
    words: list[str] = []
    for number, piece in enumerate(line.replace('\\"', "").split('"')):
        words += [piece] if number % 2 else piece.split()
    return words
