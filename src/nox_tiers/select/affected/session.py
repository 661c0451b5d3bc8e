"""One `--affected` run: compare with the record, choose, record, and keep what was learnt."""

import os
from collections.abc import Callable, Iterable, Mapping

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.history.failing import still_failing
from nox_tiers.history.report import Status
from nox_tiers.inputs.tree import Tree
from nox_tiers.judge.provenance import Provenance
from nox_tiers.judge.verdict import Verdict, judge_unaffected
from nox_tiers.plan import Choice, Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Execute, Runner, run_tests
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import Attempt, Outcome
from nox_tiers.runners.pytest.arguments import decisive_words
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.select.affected import update
from nox_tiers.select.affected.changes import changes_between, listings_of, states_of, with_mentions
from nox_tiers.select.affected.facts import Numbering
from nox_tiers.select.affected.journals import Footprints, Journals
from nox_tiers.select.affected.record import Baseline, Record, Store
from nox_tiers.select.affected.recording import Recording
from nox_tiers.select.affected.selection import Selection, select
from nox_tiers.select.affected.watched import Watched, write_watched
from nox_tiers.system import console, git
from nox_tiers.system.files import digest_of
from nox_tiers.system.masking import Masker
from nox_tiers.system.package import VERSION

NO_RECORD = "there is no record yet"
_FORMAT = 1  # of the record, and of the rules that fill it
Test = Callable[[Plan, Execute], tuple[Verdict, Provenance]]


class Affected:
    def __init__(self, plan: Plan, prepared: Prepared, tree: Tree, masker: Masker) -> None:
        self._plan, self._prepared, self._tree, self._masker = plan, prepared, tree, masker
        self._store, failed = store_for(plan, tree.cache), still_failing(plan.root, plan.variant)
        setting, record = _setting(plan, prepared), self._store.load()
        self._now = self._as_it_is(record.baseline if record else Baseline())
        everything = self._why_everything(record, setting)
        if record and not everything:
            changes = list(changes_between(record.baseline, self._now, plan.root, self._store))
            self.selection = select(record, with_mentions(changes, record, plan.root), set(failed))
            if changes and (plan.settings.before or plan.settings.after):  # they may fail too
                self.selection = msgspec.structs.replace(self.selection, may_find_tests=True)
        else:
            self.selection = Selection(everything=everything, failing=failed, may_find_tests=True)
            record = Record(setting=setting)
        self._record = update.with_debts(record, self.selection, self._now)
        self._is_stale = record.baseline != self._now
        self._outcome, self._found = Outcome(), Footprints({}, {}, 0)
        self._numbering = Numbering()

    def run(self, test: Test) -> tuple[Verdict, Provenance]:
        selection, tests = self.selection, self._record.tests
        if selection.is_empty:
            verdict, provenance = judge_unaffected(self._plan), Provenance()
            if self._is_stale:
                self._keep_sources()
                self._store.save(self._record)
        else:
            console.say(self.notes()[0])
            seconds = {name: tests[name].seconds for name in selection.chosen}
            choice = Choice(selection.spared_files, selection.spared, selection.failing, seconds)
            plan = msgspec.structs.replace(self._plan, choice=choice)
            verdict, provenance = test(plan, self._execute)
            self._remember(verdict)
        self._tell_the_watcher(provenance.written)
        notes = [*self.notes(), *verdict.notes]
        return msgspec.structs.replace(verdict, notes=notes), provenance

    def notes(self) -> list[str]:
        """Until pytest has collected the tests, only those on record can be counted."""
        selection, results, total = self.selection, self._outcome.results, len(self._record.tests)
        chosen = len(results.assigned if results else selection.chosen)
        notes = [selection.headline(chosen, total), *selection.remarks()]
        if self._plan.network_open and not selection.everything:
            notes.append("Assumed: the network answers as it did before.")
        return notes

    def _execute(self, runner: Runner, box: Sandbox, earlier: Mapping[str, Attempt]) -> Outcome:
        environment = self._prepared.environment
        if not environment or not can_collect(self._plan.variant):
            return run_tests(runner, box, earlier)
        self._keep_sources()
        recording = Recording(box, environment)
        with recording.switched_on():
            self._outcome = run_tests(runner, box, earlier)
        facts = (line.decode(errors="surrogatepass") for line in self._record.facts)
        self._numbering = Numbering(facts)
        journals = Journals(recording.folder, self._numbering)
        self._found = journals.footprints(recording.own_commands())
        return self._outcome

    def _remember(self, verdict: Verdict) -> None:
        outcome, found, tree, mask = self._outcome, self._found, self._tree, self._masker.text
        if not outcome.results:
            return  # the old record still holds, and will choose the same tests again
        baseline, doubtful = update.watched(self._now, self._numbering, tree, found.began)
        is_unexplained = verdict.status is Status.FAILED and not verdict.failures
        if is_unexplained:  # no test can be blamed, so none of them is cleared
            doubtful = -1
        record = update.with_results(self._record, outcome, found, doubtful, mask)
        commit = baseline.commit or _commit(tree)
        record = msgspec.structs.replace(
            record,
            baseline=msgspec.structs.replace(baseline, commit=commit),
            complete=record.complete and not is_unexplained,
        )
        self._record = update.pruned(record, self._numbering.lines, tree, mask)
        self._store.save(self._record)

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
        known = map(os.fsdecode, self._record.baseline.files)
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


def _setting(plan: Plan, prepared: Prepared) -> dict[str, str]:
    passed = {name: os.environ[each.source] for name, each in plan.variables.items() if each.source}
    return {
        "nox-tiers": VERSION,
        "the config": plan.config_hash,
        "the Python environment": prepared.environment.digest if prepared.environment else "",
        "a variable from your shell": digest_of(passed),
        "a runtime": digest_of({name: each.digest for name, each in prepared.runtimes.items()}),
        "a tool": digest_of([(tool.name, tool.signature) for tool in prepared.tools]),
    }
