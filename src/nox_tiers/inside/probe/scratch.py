"""The pytest plugin that copies a failed test's `tmp_path` into the run's evidence.

It is copied into the tier's environment, whose Python and pytest may be older than ours.
"""

from __future__ import annotations

import json
import re
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

FOLDER = "failed-tests"
MOST_TESTS = 20
MOST_FILES = 500  # for each test
MOST_BYTES = 2_000_000  # for each test


class ScratchKeeper:
    def __init__(
        self, settings: dict[str, Any], shared: Path, id_of: Callable[[pytest.Item], str]
    ) -> None:
        """`shared` is a folder that all workers of the run can write to."""
        self._target = Path(settings["evidence"], FOLDER)
        self._only_text = settings["has_secrets"]
        self._shared = shared
        self._id_of = id_of
        self._tmp_path: Path | None = None
        self._kept: set[str] = set()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        # `item.funcargs` lacks it when a fixture that uses it fails, or asks for it late.
        outcome = yield
        if fixturedef.argname == "tmp_path" and outcome.excinfo is None:
            self._tmp_path = outcome.get_result()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so an xfail is no failure
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if self._tmp_path is None or outcome.excinfo:
            return
        report = outcome.get_result()
        tmp_path = self._tmp_path
        if report.when == "teardown":
            self._tmp_path = None
        if report.failed:
            try:  # noqa: SIM105
                self._keep(self._id_of(item), Path(tmp_path))
            except Exception:
                pass  # the test's mocks of `os` or `open` are still there, and may raise anything

    def _keep(self, test: str, tmp_path: Path) -> None:
        if test in self._kept or not any(tmp_path.iterdir()):
            return
        self._kept.add(test)
        number = self._claim_a_number()
        if number is None:
            return
        # Not the test's parameters: once respelled, a secret among them would escape masking.
        function = re.sub(r"\W", "_", test.partition("[")[0].rpartition("::")[2])
        folder = self._target / f"{number:02}-{function[:40]}"
        folder.mkdir(parents=True)
        left_out = _copy(tmp_path, folder / "tmp_path", only_text=self._only_text)
        about = json.dumps({"test": test, "left_out": left_out}, indent=2)
        (folder / "about.json").write_text(about, encoding="utf-8")

    def _claim_a_number(self) -> int | None:
        for number in range(1, MOST_TESTS + 1):
            try:
                (self._shared / f"scratch-{number}").mkdir()
            except FileExistsError:
                continue
            return number
        return None


def _copy(source: Path, target: Path, *, only_text: bool) -> dict[str, str]:
    """Copy what fits, and return why each other file was left out.

    No file is cut short, since half a secret would not be masked.
    """
    left_out = {}
    room = MOST_BYTES
    for count, file in enumerate(_files(source)):
        name = file.relative_to(source).as_posix()
        if count == MOST_FILES:
            left_out[name] = f"this and all later files are past the first {MOST_FILES}"
            break
        try:
            content = _content(file, room, only_text=only_text)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(content)
            room -= len(content)
        except OSError as error:
            left_out[name] = error.strerror or str(error)
    return left_out


def _files(root: Path) -> Iterator[Path]:
    """Those nearest to the top come first, and those of a `.git` last."""
    folders = deque([root])
    repositories: deque[Path] = deque()
    while folders or repositories:
        folder = (folders or repositories).popleft()
        try:
            children = sorted(folder.iterdir())
        except OSError:
            yield folder
            continue
        for child in children:
            # A Windows junction is no symlink to Python, but it resolves to another place.
            if not child.is_dir() or child.resolve() != folder.resolve() / child.name:
                yield child
            elif child.name == ".git":
                repositories.append(child)
            else:
                folders.append(child)


def _content(file: Path, room: int, *, only_text: bool) -> bytes:
    if file.is_symlink():
        raise OSError("it is a link, which could lead anywhere")
    if not file.is_file():
        raise OSError("it is not a plain file")
    with file.open("rb") as reader:
        content = reader.read(room + 1)
    if len(content) > room:
        raise OSError(f"it does not fit in the test's {MOST_BYTES / 1e6:g} MB")
    if only_text and not _is_text(content):
        raise OSError("it is not UTF-8 text, so a secret in it could not be masked")
    return content


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode("utf-8")
    except UnicodeDecodeError:
        return False
