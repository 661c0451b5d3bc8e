"""All that we print: masked, plain unless on a terminal, and folded under GitHub Actions."""

import contextlib
import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.masking import Masker

if TYPE_CHECKING:
    from rich.progress import Progress

_COLOURS = {"red": 31, "green": 32, "yellow": 33}
_lock = threading.RLock()
_hidden: dict[str, str] = {}
_masker = Masker({})
_lost_output: list[OSError] = []
_progress: "Progress | None" = None
_answers: list[object] = []


def under_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def require_output() -> None:
    """Fail if standard output is closed, or if something could not be written to it."""
    if sys.stdout is None or _lost_output:
        cause = _lost_output.pop().strerror if _lost_output else "It is closed"
        fix = "Send it to a terminal, to a file with space left, or to the null device."
        raise PrerequisiteError(f"Standard output cannot be written: {cause}.", fix)


def hide(secrets: Mapping[str, str]) -> None:
    """Mask these values too, in every later message."""
    global _masker
    for name, value in secrets.items():
        if _hidden.get(name, value) != value:  # as for a canary, when one command makes two runs
            _hidden[f"{name} {len(_hidden)}"] = _hidden[name]
        _hidden[name] = value
    _masker = Masker(dict(_hidden))


def relay(data: bytes) -> None:
    """Pass on a child's output, which is already masked."""
    with _writing(sys.stdout):
        sys.stdout.buffer.write(data)


def say(message: str = "", colour: str = "", *, foreign: bool = False) -> None:
    """`foreign` text quotes a test or a log, which must not pass for a workflow command."""
    with _commands_stopped() if foreign else contextlib.nullcontext():
        _print(message, colour, sys.stdout)


def answer(document: object) -> None:
    """What the command has to say to a program. Only `--json` prints it."""
    _answers[:] = [document]


def print_answer(**defaults: object) -> None:
    """Print the one JSON document. It is ASCII, so no console's encoding can spoil it."""
    import json

    import msgspec

    document = msgspec.to_builtins(_answers.pop() if _answers else {}, enc_hook=str)
    if isinstance(document, dict):
        document = defaults | document
    relay(f"{json.dumps(_masker.values(document), indent=2)}\n".encode())


def warn(message: str) -> None:
    _print(f"warning: {message}", "yellow", sys.stderr)


def error(message: str) -> None:
    _print(f"error: {message}", "red", sys.stderr)


def debug(message: str) -> None:
    """With TIERS_DEBUG=1: a command, a cache's hit or miss, or an error that was swallowed."""
    if os.environ.get("TIERS_DEBUG", "0") not in ("", "0"):
        _print(f"debug: {message}", "", sys.stderr)


@contextlib.contextmanager
def ignoring(*errors: type[BaseException]) -> Iterator[None]:
    """`contextlib.suppress`, but the debug log shows what was swallowed, and where."""
    try:
        yield
    except errors as swallowed:
        frame = sys._getframe(2)  # past this generator and contextlib
        place = f"{frame.f_globals['__name__']}:{frame.f_lineno}"
        debug(f"ignored in {place}: {type(swallowed).__name__}: {swallowed}")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    say("\n".join(columns(header, rows)))


def columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned, and never wrapped or cut, so that they can be searched."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f}s".replace(".0s", "s")
    return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"


@contextlib.contextmanager
def step(title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
    """A long step. It yields a function that takes the number of bytes done so far."""
    started = time.monotonic()
    if _is_terminal(sys.stdout):
        with _progress_bar(_masker.text(title), total_bytes) as advance:
            yield advance
    else:
        say(f"{title} ...")
        yield lambda done: None
    say(f"{title}: done in {duration(time.monotonic() - started)}")


def workflow_command(name: str, message: str = "", **properties: str) -> None:
    """Tell GitHub Actions something. Elsewhere this does nothing."""
    if not under_actions():
        return

    def escape(text: str, special: str = "") -> str:
        text = text if name == "add-mask" else _masker.text(text)
        return "".join(f"%{ord(c):02X}" if c in "%\r\n" + special else c for c in text)

    listed = ",".join(f"{key}={escape(value, ':,')}" for key, value in properties.items())
    head = f"{name} {listed}" if listed else name
    relay(f"::{head}::{escape(message)}\n".encode())


@contextlib.contextmanager
def folded(title: str) -> Iterator[None]:
    """Under Actions, fold a child's output, and keep it from being read as workflow commands."""
    workflow_command("group", title)
    try:
        with _commands_stopped():
            yield
    finally:
        workflow_command("endgroup")


@contextlib.contextmanager
def _commands_stopped() -> Iterator[None]:
    resume = os.urandom(16).hex()
    workflow_command("stop-commands", resume)
    try:
        yield
    finally:
        if under_actions():
            say()  # the output may have ended in the middle of a line
        workflow_command(resume)


def job_summary(title: str, text: str) -> None:
    """Add to the summary page of an Actions job. Both arguments stay text."""
    import html

    if under_actions() and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        title, text = (html.escape(_masker.text(part), quote=False) for part in (title, text))
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(f"<h3>{title}</h3>\n\n<pre>\n{text}\n</pre>\n\n")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _print(message: str, colour: str, stream: TextIO | None) -> None:
    if stream is None:  # Python's word for a standard stream that is closed
        return
    message = _masker.text(message)
    if colour and _is_terminal(stream) and not os.environ.get("NO_COLOR"):
        message = f"\x1b[{_COLOURS[colour]}m{message}\x1b[0m"
    encoding = stream.encoding or "utf-8"
    with _writing(stream):
        stream.write(message.encode(encoding, "backslashreplace").decode(encoding) + "\n")


@contextlib.contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    with _lock:
        try:
            yield
            stream.flush()
        except OSError as problem:
            # The run and its evidence still finish. A reader that left (`| head`) meant to.
            if stream is sys.stdout and problem.errno not in (errno.EPIPE, errno.EINVAL):
                _lost_output.append(problem)
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def _progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress

    global _progress
    with _lock:
        if _progress is None:
            _progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                transient=True,
            )
            _progress.start()
        bars = _progress
        task = bars.add_task(title, total=total)
    try:
        yield lambda done: bars.update(task, completed=done)
    finally:
        with _lock:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                _progress = None
