"""One test's own home, folders and environment, and all that it runs there."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from nox_tiers.system.errors import UsageError
from nox_tiers.system.home import make_home
from nox_tiers.testing.commands import Result, find_program, run_bounded
from nox_tiers.testing.fake_process import Behaviour
from nox_tiers.testing.fakes import Fake, locate_behaviour
from nox_tiers.testing.origins import Origin, local_origin
from nox_tiers.testing.trees import Files, Snapshot, write_tree


class Scenario:
    """Changes nothing in the test's own process: not its variables, nor its working folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "home"
        self.temp = root / "tmp"
        self.work = write_tree(root / "work", {})
        declared = os.environ.get("TIERS_VARIABLES", "").split()
        self.env = _Environment(make_home(self.home, self.temp))
        self.env |= {name: os.environ[name] for name in (*declared, "PATH") if name in os.environ}
        if seed := os.environ.get("TIERS_HOME_SEED"):
            shutil.copytree(seed, self.home, dirs_exist_ok=True)
        self._fakes: dict[str, Fake] = {}

    def run(
        self,
        *argv: str | Path,
        cwd: str | Path = ".",
        env: Mapping[str, str | None] | None = None,
        stdin: str = "",
        timeout: float = 60,
        check: bool = True,
    ) -> Result:
        """Run a command in `work`. In `env`, `None` unsets a variable."""
        __tracebackhide__ = True
        merged = {**self.env, **(env or {})}
        variables = {name: value for name, value in merged.items() if value is not None}
        result = run_bounded(argv, variables, self.work / cwd, timeout, stdin)
        if check and result.returncode:
            result.fail("The command failed.")
        print(result)  # pytest shows it if a later assertion fails
        return result

    def assert_refused(
        self,
        *argv: str | Path,
        message: str,
        watch: Sequence[Path] = (),
        skip: Collection[str] = (),
        **options: Any,
    ) -> Result:
        """The command must exit non-zero, print `message`, and leave `work`, its own working
        folder and those in `watch` as they were. `options` are those of `run`."""
        __tracebackhide__ = True
        if not message.strip():
            raise UsageError("An empty message matches any output.", "Give the refusal's words.")
        cwd = self.work / options.get("cwd", ".")
        folders = [self.work, *watch]
        if not cwd.resolve().is_relative_to(self.work.resolve()):
            folders.append(cwd)
        before = {folder: Snapshot(folder, skip) for folder in folders}
        result = self.run(*argv, check=False, **options)
        faults = []
        if result.returncode == 0:
            faults.append("it exited 0")
        elif result.returncode < 0:
            faults.append("it was killed by a signal")
        if not result.shows(message):
            faults.append(f"its output lacks {message!r}")
        for folder, snapshot in before.items():
            if not folder.is_dir():
                faults.append(f"it removed {folder}")
            elif changes := snapshot.diff(Snapshot(folder, skip)):
                faults.append(f"it changed {folder}:\n{changes}")
        if faults:
            result.fail("\n- ".join(["The command was not refused:", *faults]))
        return result

    def write(self, contents: Files) -> None:
        write_tree(self.work, contents)

    def read(self, path: str | Path) -> str:
        return (self.work / path).read_text(encoding="utf-8")

    def snapshot(self, folder: str | Path = ".", skip: Collection[str] = ()) -> Snapshot:
        return Snapshot(self.work / folder, skip)

    def prepend_path(self, folder: Path) -> None:
        self.env["PATH"] = os.pathsep.join([str(folder), self.env["PATH"]])

    def origin(self, url: str, contents: Files) -> Origin:
        """A repository with one commit, which this scenario's commands reach at `url`."""
        origin = local_origin(self.root / "origins", url, self.env)
        origin.commit(contents, "Add the first files")
        return origin

    def fake(
        self, name: str, behaviour: Behaviour, world: Any = None, *, reads_stdin: bool = False
    ) -> Fake:
        """Put a command first on PATH that answers with `behaviour(call, world)`."""
        settings = {"behaviour": locate_behaviour(behaviour), "reads_stdin": reads_stdin}
        return self._add_fake(name, settings, {} if world is None else world)

    def spy(self, name: str) -> Fake:
        """Put a command first on PATH that logs each call and forwards it to the real one."""
        return self._add_fake(name, {"real": find_program(name, self.env)}, {})

    def verify_fakes(self) -> None:
        __tracebackhide__ = True
        if problems := [problem for fake in self._fakes.values() for problem in fake.problems()]:
            raise AssertionError("\n".join(problems))

    def _add_fake(self, name: str, settings: dict[str, Any], world: Any) -> Fake:
        if name in self._fakes:
            raise UsageError(f"`{name}` is already faked.", "Change that fake with its `edit`.")
        fake = self._fakes[name] = Fake(self.root / "fakes" / name, settings, world)
        self.prepend_path(fake.path.parent)
        return fake


class _Environment(dict[str, str]):
    def __repr__(self) -> str:
        """Names only: a failed assertion would otherwise print secrets and canaries."""
        return f"<variables {' '.join(sorted(self))}>"
