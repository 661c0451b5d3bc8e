"""One `--affected` run: compare with the record, choose, record, and keep what was learnt."""

import contextlib
import os
from collections.abc import Iterable, Iterator

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.history.history import History
from nox_tiers.inputs.fingerprint import BINARY
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Choice
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import Outcome, Results
from nox_tiers.runners.pytest.arguments import decisive_words
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.select.affected import update
from nox_tiers.select.affected.changes import changes_between, listings_of, states_of, with_mentions
from nox_tiers.select.affected.facts import Numbering
from nox_tiers.select.affected.journals import Footprints, Journals
from nox_tiers.select.affected.record import Baseline, Record, Store
from nox_tiers.select.affected.recording import Recording
from nox_tiers.select.affected.selection import Selection as Found
from nox_tiers.select.affected.selection import select
from nox_tiers.select.affected.watched import Watched, write_watched
from nox_tiers.select.selection import Selection
from nox_tiers.system import git
from nox_tiers.system.masking import Masker

NO_RECORD = "there is no record yet"
_FORMAT = 1  # of the record, and of the rules that fill it


def select_affected(plan: Plan, prepared: Prepared, history: History) -> Selection:
    affected = Affected(plan, prepared, history)
    found = affected.found
    choice = Choice(
        left_out_files=found.spared_files,
        left_out_tests=found.spared,
        first=found.failing,
        seconds={name: affected.record.tests[name].seconds for name in found.chosen},
    )
    heading = "" if found.is_empty else affected.notes(None)[0]
    return Selection(choice=choice, is_empty=found.is_empty, heading=heading, affected=affected)


class Affected:
    def __init__(self, plan: Plan, prepared: Prepared, history: History) -> None:
        tree, masker = prepared.tree, Masker(plan.secret_values(os.environ))
        self._plan, self._prepared, self._tree, self._masker = plan, prepared, tree, masker
        self._store, failed = store_for(plan, tree.cache), history.failing() or []
        setting = {
            name: each for name, each in prepared.fingerprint.digests.items() if name != BINARY
        }
        record = self._store.load()
        self._now = self._as_it_is(record.baseline if record else Baseline())
        everything = self._why_everything(record, setting)
        if record and not everything:
            changes = list(changes_between(record.baseline, self._now, plan.root, self._store))
            self.found = select(record, with_mentions(changes, record, plan.root), set(failed))
            if changes and (plan.settings.before or plan.settings.after):  # they may fail too
                self.found = msgspec.structs.replace(self.found, may_find_tests=True)
        else:
            self.found = Found(everything=everything, failing=failed, may_find_tests=True)
            record = Record(setting=setting)
        self.record = update.with_debts(record, self.found, self._now)
        self._is_stale = record.baseline != self._now
        self._footprints = Footprints({}, {}, 0)
        self._numbering = Numbering()

    def notes(self, results: Results | None) -> list[str]:
        """Until pytest has collected the tests, only those on record can be counted."""
        found = self.found
        chosen = len(found.chosen)
        tests = set(self.record.tests)
        if results:
            chosen = len(results.assigned)
            uncollected = set(found.spared_files)
            tests = {test for test in tests if test.partition("::")[0] in uncollected}
            tests.update(results.selection)
        notes = [found.headline(chosen, len(tests)), *found.remarks()]
        if self._plan.uses_network and not found.everything:
            notes.append("Assumed: the network answers as it did before.")
        return notes

    @contextlib.contextmanager
    def recording(self, box: Sandbox) -> Iterator[None]:
        environment = self._prepared.environment
        if not environment or not can_collect(self._plan.variant):
            yield
            return
        self._keep_sources()
        recording = Recording(box, environment)
        with recording.switched_on():
            yield
        facts = (line.decode(errors="surrogatepass") for line in self.record.facts)
        self._numbering = Numbering(facts)
        journals = Journals(recording.folder, self._numbering)
        self._footprints = journals.footprints(recording.own_commands())

    def remember(self, outcome: Outcome, written: Iterable[str], *, is_unexplained: bool) -> None:
        """`is_unexplained`: the run failed, and no test can be blamed, so none is cleared."""
        if self.found.is_empty and self._is_stale:
            self._keep_sources()
            self._store.save(self.record)
        elif outcome.results and can_collect(self._plan.variant):
            self._update(outcome, is_unexplained)
        self._tell_the_watcher(written)

    def _update(self, outcome: Outcome, is_unexplained: bool) -> None:
        found, tree, mask = self._footprints, self._tree, self._masker.text
        baseline, doubtful = update.watched(self._now, self._numbering, tree, found.began)
        if is_unexplained:
            doubtful = -1
        record = update.with_results(self.record, outcome, found, doubtful, mask)
        commit = baseline.commit or _commit(tree)
        record = msgspec.structs.replace(
            record,
            baseline=msgspec.structs.replace(baseline, commit=commit),
            complete=record.complete and not is_unexplained,
        )
        self.record = update.pruned(record, self._numbering.lines, tree, mask)
        self._store.save(self.record)

    def _as_it_is(self, then: Baseline) -> Baseline:
        tree, binary = self._tree, self._prepared.binary
        return Baseline(
            states_of(tree, then.files.keys() | set(map(os.fsencode, tree.statuses))),
            listings_of(tree.root, then.listings),
            binary.signature if binary else "",
            then.commit and _commit(tree),
        )

    def _why_everything(self, record: Record | None, setting: dict[str, str]) -> str | None:
        if not can_collect(self._plan.variant):
            return "only the tests of a pytest tier can be told apart"
        if not record:
            return "the record is damaged" if self._store.exists() else NO_RECORD
        changed = [name for name in setting if record.setting.get(name) != setting[name]]
        return f"{' and '.join(changed)} changed" if changed else None

    def _keep_sources(self) -> None:
        """Only files that git lists: an ignored one, such as local settings, may hold secrets."""
        listed = (name for name in self._tree.statuses if name.endswith(".py"))
        files = {self._plan.root / name: self._now.files[os.fsencode(name)] for name in listed}
        self._store.keep_sources(files, self._masker)

    def _tell_the_watcher(self, written: Iterable[str]) -> None:
        root, environment = self._plan.root, self._prepared.environment
        known = map(os.fsdecode, self.record.baseline.files)
        written = [*written, *(environment.written if environment else ())]
        watched = Watched(
            folders=[str(folder) for folder in (environment.editables if environment else ())],
            read=[str(root / name) for name in known if name not in self._tree.statuses],
            written=[self._masker.text(str(root / name)) for name in written],
        )
        write_watched(root, self._plan.variant, watched)


def store_for(plan: Plan, cache: Cache) -> Store:
    """Other arguments may select other tests, so each set of them has a record of its own."""
    name = (plan.root, plan.variant.session, decisive_words(plan), plan.network_open, _FORMAT)
    return Store(cache.work_folder("affected", *name))


def _commit(tree: Tree) -> str:
    return git.commit(tree.root) or "none"
