"""One `--affected` run: compare with the record, choose, record, and keep what was learnt."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from nox_tiers.cache.store import Cache
from nox_tiers.config.placeholders import fill
from nox_tiers.config.project import BUILT_IN_SERVICES
from nox_tiers.history.history import History
from nox_tiers.inputs.facts import Log
from nox_tiers.inputs.fingerprint import BINARY
from nox_tiers.inputs.scan import item_of
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Choice
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import Outcome, Results
from nox_tiers.runners.pytest.arguments import decisive_words
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.variables import places_of
from nox_tiers.select.affected.changes import MISSING, UNKNOWN, changes_between, state_of
from nox_tiers.select.affected.code import Code
from nox_tiers.select.affected.programs import Places
from nox_tiers.select.affected.record import Record, State, Store, Use
from nox_tiers.select.affected.recording import Recording
from nox_tiers.select.affected.rules import Guess, choose
from nox_tiers.select.affected.watched import Watched, write_watched
from nox_tiers.select.selection import Selection
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.git import git
from nox_tiers.system.masking import Masker

NO_RECORD = "there is no record yet"
_FORMAT = 4  # of the record, and of the rules that fill it
_SEES_FUNCTIONS = (3, 12)


def select_affected(plan: Plan, prepared: Prepared, history: History) -> Selection:
    affected = Affected(plan, prepared, history)
    guess = affected.guess
    choice = Choice(
        left_out_files=guess.left_out_files,
        left_out_tests=guess.left_out_tests,
        first=guess.failing,
    )
    heading = "" if guess.is_empty else affected.notes(None)[0]
    return Selection(choice=choice, is_empty=guess.is_empty, heading=heading, affected=affected)


class Affected:
    def __init__(self, plan: Plan, prepared: Prepared, history: History) -> None:
        self._plan = plan
        self._prepared = prepared
        self._tree = prepared.tree
        self._masker = Masker(plan.secret_values(os.environ))
        self._store = store_for(plan, plan.root, self._tree.cache)
        self._began_ns = time.time_ns()
        self._recording: Recording | None = None

        origin, record = self._best_record()
        everything = self._why_everything(record)
        if everything or not record:
            record = Record()
        now = state_of(self._tree, record, self._binary())
        failed = history.failing() or []
        if everything:
            self.guess = Guess(everything=everything, failing=failed)
        else:
            self.guess = self._guess(record, now, origin, set(failed), history.seconds())
        self._is_stale = record.state != now or origin is not self._store
        self._record = self._before_the_run(record, now)

    def notes(self, results: Results | None) -> list[str]:
        """Until pytest has collected the tests, only those on record can be counted."""
        guess = self.guess
        chosen = len(guess.chosen)
        tests = set(self._record.tests)
        if results:
            chosen = len(results.assigned)
            uncollected = set(guess.left_out_files)
            tests = {test for test in tests if test.partition("::")[0] in uncollected}
            tests.update(results.selection)
        notes = [guess.headline(chosen, len(tests)), *guess.remarks]
        environment = self._prepared.environment
        version = tuple(map(int, environment.version.split(".")[:2])) if environment else ()
        if version < _SEES_FUNCTIONS and can_collect(self._plan.variant):
            notes.append("Before Python 3.12, selection is by file and not by function.")
        if self._plan.uses_network and not guess.everything:
            notes.append("Assumed: the network answers as it did before.")
        return notes

    @contextlib.contextmanager
    def recording(self, box: Sandbox) -> Iterator[None]:
        if not self._prepared.environment or not can_collect(self._plan.variant):
            yield
            return
        self._keep_sources()  # now, since they may be edited during the run
        log = Log(box.folders.facts)
        log.record_functions(self._plan.root)
        yield
        recording = Recording(self._record, _places(box), _bundle(box), self._masker)
        recording.read(log.processes())
        for words, cwd in _own_commands(box):
            recording.add_own_command(words, cwd)
        self._recording = recording

    def remember(self, outcome: Outcome, written: Collection[str], *, is_unexplained: bool) -> None:
        """`is_unexplained`: the run failed, and no test can be blamed, so none is cleared."""
        if self.guess.is_empty and self._is_stale:
            self._keep_sources()
            self._store.save(self._record)
        elif outcome.results and self._recording:
            record = self._record
            if not is_unexplained:
                record = self._recording.merged(outcome.results, succeeded=outcome.ending.succeeded)
            self._record = replace(record, state=self._state_after(record, written))
            self._keep_sources()  # of scripts with no suffix, which only the run has revealed
            self._store.save(self._record)
        self._tell_the_watcher(written)

    def _best_record(self) -> tuple[Store, Record | None]:
        """This checkout's own, or else that of the worktree which is most like it."""
        if self._store.exists():
            return self._store, self._store.load()
        best: tuple[Store, Record | None] = (self._store, None)
        most = -1
        for store in _sibling_stores(self._plan, self._tree.cache):
            record = store.load()
            if record and not self._why_everything(record):
                now = self._tree.digests(self._tree.statuses)
                alike = len(now.items() & record.state.files.items())
                if alike > most:
                    most = alike
                    best = (store, record)
        console.debug(f"--affected: no record of its own, and {'a' if best[1] else 'no'} sibling's")
        return best

    def _why_everything(self, record: Record | None) -> str | None:
        if not can_collect(self._plan.variant):
            return "only the tests of a pytest tier can be told apart"
        if not record:
            return "the record is damaged" if self._store.exists() else NO_RECORD
        changed = self._prepared.fingerprint.changed_since(record.fingerprint)
        changed = [name for name in changed if name != BINARY]  # not every test starts it
        return f"{' and '.join(changed)} changed" if changed else None

    def _guess(
        self, record: Record, now: State, origin: Store, failed: set[str], seconds: dict[str, float]
    ) -> Guess:
        changes = list(changes_between(record.state, now))
        loaded = record.loaded()
        code = Code(self._plan.root, now.files, loaded, self._store.outlines, self._masker)

        def old_source(name: str) -> bytes | None:
            old = record.state.files[name]
            has_the_same_mode = old.endswith("x") == now.files[name].endswith("x")
            return origin.source(old) if has_the_same_mode else None

        guess = choose(record, changes, code, old_source, failed, seconds)
        if changes and (self._plan.settings.before or self._plan.settings.after):  # they may fail
            return replace(guess, must_collect=True)
        return guess

    def _before_the_run(self, record: Record, now: State) -> Record:
        """All that was chosen stays chosen until it has passed."""
        guess = self.guess
        uncollected = set(guess.left_out_files)
        return replace(
            record,
            fingerprint=self._prepared.fingerprint,
            state=now,
            tests={test: "" if test in guess.chosen else p for test, p in record.tests.items()},
            files={file: p if file in uncollected else "" for file, p in record.files.items()},
            complete=guess.is_empty,
        )

    def _state_after(self, record: Record, written: Collection[str]) -> State:
        """The state from before the run, so that the next one sees what changed meanwhile."""
        before = self._record.state
        tree = self._tree.again()
        after = state_of(tree, record, self._binary())
        edited = self._tree.changed_in(tree)
        files = {name: before.files[name] for name in self._tree.statuses}
        for name, state in after.files.items():
            files[name] = before.files.get(name, state)
            if name in written or name in self._tree.statuses:
                continue
            if item_of(f"{tree.root}/{name}").changed_ns > self._began_ns:
                files[name] = UNKNOWN if name in before.files else MISSING
        files |= dict.fromkeys(edited.difference(written), UNKNOWN)  # even if it was put back
        return replace(
            after,
            files=files,
            listings={name: before.listings.get(name, now) for name, now in after.listings.items()},
            commit=after.commit and (before.commit or after.commit),
        )

    def _binary(self) -> str:
        return self._prepared.fingerprint.digests[BINARY]

    def _keep_sources(self) -> None:
        """Only files that git lists: an ignored one, such as local settings, may hold secrets."""
        code = self._record.paths(Use.IMPORTED)
        names = [name for name in self._tree.statuses if name.endswith(".py") or name in code]
        self._store.keep_sources(self._plan.root, names, self._record.state.files, self._masker)

    def _tell_the_watcher(self, written: Collection[str]) -> None:
        root = self._plan.root
        environment = self._prepared.environment
        unlisted = self._record.state.files.keys() - self._tree.statuses.keys()
        written = [*written, *(environment.written if environment else ())]
        watched = Watched(
            folders=[str(folder) for folder in (environment.editables if environment else ())],
            read=[str(root / name) for name in unlisted],
            written=[self._masker.text(str(root / name)) for name in written],
        )
        write_watched(root, self._plan.variant, watched)


def has_a_record(plan: Plan, cache: Cache) -> bool:
    return store_for(plan, plan.root, cache).exists() or bool(_sibling_stores(plan, cache))


def _sibling_stores(plan: Plan, cache: Cache) -> list[Store]:
    """Those of the same project in the repository's other worktrees."""
    inside = (git(plan.root, "rev-parse", "--show-prefix") or "").strip("\n")
    stores = []
    for line in (git(plan.root, "worktree", "list", "--porcelain") or "").splitlines():
        root = Path(line.removeprefix("worktree "), inside)
        if line.startswith("worktree ") and root.is_dir() and root.resolve() != plan.root:
            stores.append(store_for(plan, root.resolve(), cache))
    return [store for store in stores if store.exists()]


def store_for(plan: Plan, root: Path, cache: Cache) -> Store:
    """Other arguments may select other tests, so each set of them has a record of its own."""
    words = [word.replace(str(plan.root), "") for word in decisive_words(plan)]
    name = (root, plan.variant.session, words, plan.network_open, _FORMAT)
    return Store(cache.work_folder("affected", *name))


def _places(box: Sandbox) -> Places:
    root = box.plan.root
    environment = box.prepared.environment
    checkout = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    areas = [checkout, *(environment.editables if environment else ())]
    outside = [box.prepared.tree.cache.root, box.folders.root, root / ".tiers"]
    return Places(root, areas, outside, box.folders.bin)


def _bundle(box: Sandbox) -> str:
    binary = box.prepared.binary
    if not binary or box.plan.settings.binary != "built":
        return ""
    beside = Path(binary.path).parent  # a bundle's other files, unless it is a general folder
    return binary.path if box.plan.root.is_relative_to(beside) else str(beside)


def _own_commands(box: Sandbox) -> Iterator[tuple[list[str], str]]:
    """Each `fetch` and `before` command and each service, with the folder that it works on."""
    plan = box.plan
    commands = []
    for command in (*plan.settings.fetch, *plan.settings.before):
        commands.append((box.filled(command), str(plan.root)))
    for name, service in plan.services.items():
        places = places_of(plan, box.prepared, box.folders) | {"port": box.ports[name]}
        if name not in BUILT_IN_SERVICES:
            # A server is started in the project's root, but works on what it is told to.
            for command in (*service.before, service.command):
                commands.append(([fill(word, places) for word in command], ""))
    for (program, *arguments), cwd in commands:
        with ignoring(PrerequisiteError):  # then the run has failed already
            yield [box.supervisor.resolve(program), *arguments], cwd
