"""Which tests each tier selects, and which the project has, from as few collections as will do.

Tiers with the same packages, variables and plugins share one collection. A tier is collected
on its own wherever the shared answer could differ from its run's, or shows a fault in it.
"""

import collections
import functools
import posixpath
import re
from typing import NamedTuple

import msgspec

from nox_tiers.ci.survey import Question, Survey, Tests, changed, collect, is_within, survey
from nox_tiers.config.options import Options
from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.config.project import Project, Variant
from nox_tiers.plan import plan_for
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError, TiersError
from nox_tiers.system.files import digest_of

_STRICT = "--strict-markers"
# Common arguments that leave a collection alone. One that is missing here only costs time.
_HARMLESS = re.compile(r"-[qvxs]+|-r\w+|--(tb|durations|maxfail)=.*|--strict-markers")


class _Arguments(NamedTuple):
    shaping: list[str]
    """Those that may change what pytest collects."""
    ignored: list[str]


class Inventory(NamedTuple):
    tests: Tests
    errors: dict[str, str]
    """pytest's report on each file or folder that no tier's environment could collect."""


class Selections:
    def __init__(self, project: Project) -> None:
        self._project = project
        variants = [variant for rows in project.variants.values() for variant in rows]
        self._local = [variant for variant in variants if variant.settings.paths]
        self._questions: dict[str, list[Question]] = collections.defaultdict(list)
        for variant in self._local:
            if question := self._question(variant):
                self._questions[self._environment(variant)].append(question)
        self._sweepers = self._choose_sweepers()
        if self._sweepers:
            self._questions[self._environment(self._sweepers[0])].append(
                self._sweep(self._sweepers[0])
            )
        self._surveys: dict[str, Survey | None] = {}
        self._alone: dict[str, Tests | TiersError] = {}

    def of(self, variant: Variant) -> Tests:
        question = self._question(variant)
        if question and (found := self._shared(variant, question)):
            answer = found.answers[self._questions[self._environment(variant)].index(question)]
            names = set(re.findall(r"\w+", question.markers or found.default_markers))
            misspelt = names - {"and", "or", "not", *found.registered}
            if answer.complete and answer.tests and not misspelt:
                return answer.tests
        return self._collect_alone(variant)

    def unfiltered(self, variant: Variant) -> Tests:
        """All that is in a tier's paths or modules."""
        return self.of(_unfiltered(variant))

    @functools.cached_property
    def everything(self) -> Inventory:
        """The project's own tests: what a bare pytest collects, and the tiers' paths beyond it."""
        if not self._sweepers:
            return Inventory({}, {})
        first, *others = self._sweepers
        tests, errors = self._swept(first)
        for variant in others:  # its packages may import what the first one's could not
            if errors:
                more = self._swept(variant)
                tests = more.tests | tests
                errors = {file: errors[file] for file in errors if not _resolves(more, file)}
        for variant in sorted(self._local, key=lambda each: min(map(len, _files(each) or [""]))):
            known = {test.partition("::")[0] for test in tests}
            # Two folders may fail together and work apart, as when both have a test_cli.py.
            if doubtful := [
                path
                for path in _files(variant)
                if not any(is_within(file, path) for file in known)
                or any(is_within(file, path) for file in errors)
            ]:
                more = self._inventory(_unfiltered(variant), Question((), "", True), *doubtful)
                tests = tests | more.tests
                apart = [file for file in errors if any(is_within(file, p) for p in doubtful)]
                errors = {file: errors[file] for file in errors if file not in apart} | more.errors
        return Inventory(tests, errors)

    def _choose_sweepers(self) -> list[Variant]:
        """For each set of packages, the environment in which to look for every test."""
        sweepers: dict[str, Variant] = {}
        for variant in sorted(
            map(_unfiltered, self._local),
            key=lambda each: -len(self._questions.get(self._environment(each), ())),
        ):
            sweepers.setdefault(str(variant.settings.python), variant)
        return list(sweepers.values())

    def _sweep(self, sweeper: Variant) -> Question:
        alike = [each for each in self._local if each.settings.python == sweeper.settings.python]
        paths = [path for each in alike if self._question(each) for path in _files(each)]
        return Question(tuple(dict.fromkeys(paths)), "", with_default=True)

    def _swept(self, sweeper: Variant) -> Inventory:
        question = self._sweep(sweeper)
        if found := self._shared(sweeper, question):
            index = self._questions[self._environment(sweeper)].index(question)
            return Inventory(found.answers[index].tests, found.errors)
        # A file that is in no tier can stop pytest altogether, as by calling sys.exit().
        allowed = self._project.config.check.allow_unselected
        return self._inventory(sweeper, question, *(f"--ignore-glob={each}" for each in allowed))

    def _inventory(self, variant: Variant, question: Question, *options: str) -> Inventory:
        found = survey(self._project, variant, [question], _STRICT, *options)
        return Inventory(found.answers[0].tests, found.errors)

    def _shared(self, variant: Variant, question: Question) -> Survey | None:
        key = self._environment(variant)
        if question not in self._questions[key]:
            return None
        if key not in self._surveys:
            common = changed(variant, args=_split(variant.settings.args).shaping)
            try:
                self._surveys[key] = survey(self._project, common, self._questions[key], _STRICT)
            except PrerequisiteError:
                raise
            except TiersError:  # each tier's own collection then tells whose fault it is
                self._surveys[key] = None
        return self._surveys[key]

    def _collect_alone(self, variant: Variant) -> Tests:
        settings = variant.settings
        own = (settings.paths, settings.modules, settings.markers, settings.args)
        key = self._environment(variant, *own)
        if key not in self._alone:
            try:
                self._alone[key] = collect(self._project, variant)
            except TiersError as error:
                self._alone[key] = error
        if isinstance(answer := self._alone[key], TiersError):
            raise answer
        return answer

    def _environment(self, variant: Variant, *more: object) -> str:
        """A key for all that can change what importing the tests gives."""
        variables = plan_for(self._project, variant, Options(offline=True)).variables
        parts = [variant.settings.python, variables, _split(variant.settings.args).shaping, *more]
        text = msgspec.json.encode(parts, order="sorted")
        return digest_of(text, variant.row if b"{matrix." in text else None)

    def _question(self, variant: Variant) -> Question | None:
        """None for a tier whose selection only a pytest of its own can tell."""
        settings, root = variant.settings, self._project.root
        ignored = _split(settings.args).ignored
        texts = [*(settings.paths or ()), *ignored, settings.markers or ""]
        places = _places(variant)
        if not settings.paths or any(set(names_in(text)) - places.keys() for text in texts):
            return None
        for path in (root / file for file in _files(variant)):
            # pytest takes its settings from the nearest such file above the paths that it is given.
            folders = [each for each in (path, *path.parents) if root in each.parents]
            files = (file for each in folders if each.is_dir() for file in each.iterdir())
            if not path.exists() or any(file.suffix in (".ini", ".toml", ".cfg") for file in files):
                return None
        markers = settings.markers and fill(settings.markers, places)
        paths = tuple(fill(path, places) for path in settings.paths)
        return Question(paths, markers, ignored=tuple(fill(path, places) for path in ignored))


def _split(args: list[str]) -> _Arguments:
    found = _Arguments([], [])
    for word in args:
        if word.startswith("--ignore="):
            found.ignored.append(word.removeprefix("--ignore="))
        elif [*found.shaping[-1:], word] == ["-p", "no:cacheprovider"]:
            found.shaping.pop()
        elif not _HARMLESS.fullmatch(word):
            found.shaping.append(word)
    return found


def _places(variant: Variant) -> dict[str, str]:
    """The placeholders that are known outside the sandbox."""
    return {"project": ".", **{f"matrix.{name}": value for name, value in variant.row.items()}}


def _files(variant: Variant) -> list[str]:
    """The files and folders of the project that a tier's paths name."""
    files = []
    for path in variant.settings.paths or ():
        with ignoring(KeyError):
            files.append(posixpath.normpath(fill(path, _places(variant)).partition("::")[0]))
    return files


def _resolves(inventory: Inventory, file: str) -> bool:
    return any(is_within(test, file) for test in inventory.tests) and not any(
        is_within(other, file) for other in inventory.errors
    )


def _unfiltered(variant: Variant) -> Variant:
    return changed(variant, markers="", args=_plugin_options(variant.settings.args))


def _plugin_options(args: list[str]) -> list[str]:
    """Of a tier's arguments, those that tests may need to be collected and that hide none."""
    return [
        word
        for before, word in zip(["", *args], args, strict=False)
        if {before, word} & {"-p", "-c", "--import-mode"} or word.startswith("--import-mode=")
    ]
