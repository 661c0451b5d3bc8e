"""Reading back what the pytest probe recorded."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from nox_tiers.runners.outcome import CaseOutcome
from nox_tiers.system.console import ignoring

# A test that has run for no longer than this, or than a tenth of the tier's limit, is not stuck.
_PATIENCE_SECONDS = 10


class Started(msgspec.Struct, frozen=True, kw_only=True):
    test: str
    file: str
    pid: int
    line: int = 0
    began: float = 0
    worker: str = ""


class Finished(Started, frozen=True, kw_only=True):
    outcome: CaseOutcome
    own: CaseOutcome | None = None
    """The outcome of the test itself, apart from its subtests."""
    counted: dict[CaseOutcome, int] = {}
    """What pytest counts beside that: subtests, or a file that cannot be collected."""
    reasons: list[str] = []
    retried: bool = False
    """All that failed in it was run again."""
    seconds: float = 0
    ended: float | None = None
    message: str = ""
    failure: str = ""
    output: str = ""


class Dropped(msgspec.Struct):
    """`-m` left none of the tests that were found."""

    tests: int
    expression: str
    markers: list[str]
    tiers: list[str]


class Event(msgspec.Struct):
    selection: list[str] | None = None
    assigned: list[str] = []
    markers: dict[str, list[str]] = {}
    dropped: Dropped | None = None
    skipped_file: str | None = None
    started: Started | None = None
    shared_until: float | None = None
    attempt: Finished | None = None
    crashed: str | None = None
    retried: bool = False
    reason: str = ""
    worker_exits: dict[str, int] = {}
    changed: list[str] | None = None
    junit: str | None = None
    loaded: list[str] = []
    config: str | None = None


class EventReader:
    """It can be asked again while pytest runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._decoder = msgspec.json.Decoder(Event)
        self._read: dict[Path, int] = {}

    def new_events(self) -> Iterator[tuple[int, Event]]:
        """Each with the process that recorded it."""
        for file in sorted(self._folder.glob("events-*.jsonl")):
            with file.open("rb") as reader:
                reader.seek(self._read.get(file, 0))
                data = reader.read()
            whole = data[: data.rfind(b"\n") + 1]  # the last line may still be under way
            self._read[file] = self._read.get(file, 0) + len(whole)
            pid = int(file.stem.removeprefix("events-"))
            for line in whole.splitlines():
                with ignoring(msgspec.DecodeError):
                    yield pid, self._decoder.decode(line)


class ProbeLog:
    """All that one pytest command recorded."""

    def __init__(self, folder: Path, killed: Mapping[Started, str] | None = None) -> None:
        self._read_at = time.time()
        self.selection: list[str] = []
        self.assigned: list[str] = []
        self.markers: dict[str, list[str]] = {}
        self.dropped: Dropped | None = None
        self.skipped_files: dict[str, str] = {}
        self.changed: list[str] | None = None
        self.junit: str | None = None
        self.loaded: set[str] = set()
        self.attempts: list[Finished] = []
        self.worker_exits: dict[str, int] = {}
        """The exit code of each worker that failed outside any test."""
        self._running: dict[int, Started] = {}
        self._crashes: dict[str, Event] = {}
        for pid, event in EventReader(folder).new_events():
            self._add(pid, event)
        self._fail_the_dead(killed or {})
        self.running = list(self._running.values())

    def is_advancing(self, limit: float) -> bool:
        """Whether tests were still finishing when it was read, and none was taking unusually long.

        A worker that hangs is stuck, however many tests the others finish meanwhile."""
        ends = [attempt.ended for attempt in self.attempts if attempt.ended]
        if not ends:
            return False
        waiting_since = min((started.began for started in self.running), default=max(ends))
        longest = max(attempt.seconds for attempt in self.attempts)
        usual = max(2 * longest, min(limit / 10, _PATIENCE_SECONDS))
        return self._read_at - waiting_since <= usual

    def _add(self, pid: int, event: Event) -> None:
        if event.started:
            self._running[pid] = event.started
        elif event.attempt:
            self._running.pop(pid, None)
            self.attempts.append(event.attempt)
        elif event.selection is not None:
            self.selection = event.selection
            self.assigned = event.assigned
        elif event.skipped_file:
            self.skipped_files[event.skipped_file] = event.reason
        elif event.crashed:
            self._crashes[event.crashed] = event
        elif event.changed is not None:
            self.changed = event.changed
            self.junit = event.junit
        else:
            self.markers |= event.markers
            self.worker_exits |= event.worker_exits
            self.dropped = event.dropped or self.dropped
            self.loaded.update(event.loaded, [event.config] if event.config else [])

    def _fail_the_dead(self, killed: Mapping[Started, str]) -> None:
        """A process that died in a test could not record that test's end itself."""
        for pid, started in list(self._running.items()):
            crash = self._crashes.get(started.worker)
            failure = killed.get(started) or (crash and crash.reason)
            if failure:
                del self._running[pid]
                attempt = Finished(
                    **msgspec.structs.asdict(started),
                    outcome=CaseOutcome.FAILED,
                    own=CaseOutcome.FAILED,
                    retried=bool(crash and crash.retried),
                    message=failure.partition("\n")[0],
                    failure=failure,
                )
                self.attempts.append(attempt)
