"""The folder under `.tiers/` that a run leaves behind. Only masked text goes into it."""

import contextlib
import functools
import os
import re
import time
from pathlib import Path

import msgspec

from nox_tiers.config.project import Variant
from nox_tiers.errors import UsageError
from nox_tiers.files import remove, walk, write_atomically
from nox_tiers.redact import Redactor
from nox_tiers.report import record
from nox_tiers.report.record import Report, Results

KEPT_RUNS = 20
_RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{4}")


def runs_of(root: Path, variant: Variant) -> list[Path]:
    """The folders of its earlier runs, the newest first."""
    found = (root / ".tiers" / variant.folder).glob("*")
    return sorted((path for path in found if _RUN_NAME.fullmatch(path.name)), reverse=True)


def last_failures(root: Path, variant: Variant) -> dict[str, str]:
    """The tests that failed or never finished in its last run, each with its file."""
    files = (run / "results.json" for run in runs_of(root, variant))
    runs = (record.read(file, Results) for file in files if file.is_file())
    last = next((run for run in runs if run.results or run.running), Results())
    failed = [result.test for result in last.results if result.outcome == "failed"]
    tests = {test: test.partition("::")[0] for test in (*failed, *last.running)}
    if variant.settings.paths:
        tests = {test: file for test, file in tests.items() if (root / file).exists()}
    if not tests:
        cause = f"--failed: no test failed in the last run of {variant.session}."
        raise UsageError(cause, "Run it without --failed.")
    return tests


class Evidence:
    def __init__(self, root: Path, variant: Variant, redactor: Redactor) -> None:
        self.redactor = redactor
        self._root, self._variant = root, variant
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        now, fraction = time.gmtime(seconds), f".{nanoseconds // 1000:06}Z"
        self.started = time.strftime("%Y-%m-%dT%H:%M:%S", now) + fraction
        name = f"{time.strftime('%Y%m%dT%H%M%S', now)}{fraction}-{os.urandom(2).hex()}"
        self.folder = root / ".tiers" / variant.folder / name
        self.log = self.folder / "output.log"
        self._latest = self.folder.with_name("latest.json")

        self.folder.mkdir(parents=True)
        if not (root / ".tiers" / ".gitignore").exists():
            write_atomically(root / ".tiers" / ".gitignore", b"*\n")
        self.log.touch()
        self._latest.unlink(missing_ok=True)  # a run that is killed must not leave an older pass

    def take(self, staged: Path) -> None:
        """Copy in what commands wrote to `{evidence}`. Links could lead anywhere, and stay out."""
        for name, entry in walk(staged) if staged.is_dir() else ():
            if entry.is_file(follow_symlinks=False):
                target = self.folder / self.redactor.text(name).replace("*", "_")
                self.copy_masked(Path(entry), target)

    def copy_masked(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as reader, target.open("ab" if target == self.log else "wb") as out:
            out.writelines(self.redactor.chunks(iter(functools.partial(reader.read, 1 << 20), b"")))

    def write_results(self, results: Results) -> None:
        if self.redactor.finds_any(msgspec.json.encode(results)):
            mask = self.redactor.text
            for tests in (results.selection, results.assigned, results.running):
                tests[:] = map(mask, tests)
            for result in results.results:
                result.test, result.message = mask(result.test), mask(result.message)
        record.write(self.folder / "results.json", results)

    def finish(self, report: Report) -> None:
        mask = self.redactor.text
        report.problems, report.notes = [*map(mask, report.problems)], [*map(mask, report.notes)]
        report.skips = {mask(reason): count for reason, count in report.skips.items()}
        for path in (self.folder / "report.json", self._latest):
            record.write(path, report)
        for old in runs_of(self._root, self._variant)[KEPT_RUNS:]:
            with contextlib.suppress(OSError):
                # One with no report may belong to a long run that is still going.
                if (old / "report.json").exists() or time.time() - old.stat().st_mtime > 86400:
                    remove(old)
