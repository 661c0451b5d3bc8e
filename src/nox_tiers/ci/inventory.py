"""Which tests each tier selects, and which the project has, from as few collections as will do.

Tiers with the same packages, variables and plugins share one collection. A tier is collected
on its own wherever the shared answer could differ from its run's, or shows a fault in it.
"""

import collections
import functools
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.ci.collect import (
    Collected,
    Question,
    Tests,
    ask_pytest,
    collect_tier,
    with_settings,
)
from nox_tiers.config.options import Options
from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.config.project import Project, Variant
from nox_tiers.inside.probe.ids import lies_in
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


class Listing(NamedTuple):
    tests: Tests
    errors: dict[str, str]
    """pytest's report on each file or folder that no tier's environment could collect."""


class Inventory:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._local: list[Variant] = []
        for variants in project.variants.values():
            self._local += [variant for variant in variants if variant.settings.paths]
        self._questions: dict[str, list[Question]] = collections.defaultdict(list)
        for variant in self._local:
            if question := self._question(variant):
                self._questions[self._environment(variant)].append(question)
        self._environments = self._one_for_each_set_of_packages()
        if self._environments:
            first = self._environments[0]
            self._questions[self._environment(first)].append(self._question_for_all(first))
        self._collections: dict[str, Collected | None] = {}
        self._alone: dict[str, Tests | TiersError] = {}

    def selected_by(self, variant: Variant) -> Tests:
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
        return self.selected_by(_unfiltered(variant))

    @functools.cached_property
    def everything(self) -> Listing:
        """The project's own tests: what a bare pytest collects, and the tiers' paths beyond it."""
        if not self._environments:
            return Listing({}, {})
        first, *others = self._environments
        listing = self._list_all(first)
        for variant in others:  # its packages may import what the first one's could not
            if listing.errors:
                more = self._list_all(variant)
                errors = {f: text for f, text in listing.errors.items() if not _resolves(more, f)}
                listing = Listing(more.tests | listing.tests, errors)
        for variant in sorted(self._local, key=lambda each: min(map(len, _files(each) or [""]))):
            listing = self._with_paths_apart(listing, variant)
        return listing

    def _with_paths_apart(self, listing: Listing, variant: Variant) -> Listing:
        """Two folders may fail together and work apart, as when both have a test_cli.py."""
        known = {test.partition("::")[0] for test in listing.tests}
        errors = dict(listing.errors)
        doubtful = []
        for path in _files(variant):
            failed = [file for file in listing.errors if lies_in(file, path)]
            if failed or not any(lies_in(file, path) for file in known):
                doubtful.append(path)
            for file in failed:
                errors.pop(file, None)
        if not doubtful:
            return listing
        more = self._list(_unfiltered(variant), Question((), "", True), *doubtful)
        return Listing(listing.tests | more.tests, errors | more.errors)

    def _one_for_each_set_of_packages(self) -> list[Variant]:
        """The environments in which to look for every test. The most shared comes first."""

        def sharers(variant: Variant) -> int:
            return len(self._questions.get(self._environment(variant), ()))

        chosen: dict[str, Variant] = {}
        for variant in sorted(map(_unfiltered, self._local), key=sharers, reverse=True):
            chosen.setdefault(str(variant.settings.python), variant)
        return list(chosen.values())

    def _question_for_all(self, variant: Variant) -> Question:
        paths = []
        for other in self._local:
            if other.settings.python == variant.settings.python and self._question(other):
                paths += _files(other)
        return Question(tuple(dict.fromkeys(paths)), "", with_default=True)

    def _list_all(self, variant: Variant) -> Listing:
        question = self._question_for_all(variant)
        if found := self._shared(variant, question):
            index = self._questions[self._environment(variant)].index(question)
            return Listing(found.answers[index].tests, found.errors)
        # A file that is in no tier can stop pytest altogether, as by calling sys.exit().
        allowed = self._project.config.check.allow_unselected
        return self._list(variant, question, *(f"--ignore-glob={each}" for each in allowed))

    def _list(self, variant: Variant, question: Question, *options: str) -> Listing:
        found = ask_pytest(self._project, variant, [question], _STRICT, *options)
        return Listing(found.answers[0].tests, found.errors)

    def _shared(self, variant: Variant, question: Question) -> Collected | None:
        key = self._environment(variant)
        if question not in self._questions[key]:
            return None
        if key not in self._collections:
            common = with_settings(variant, args=_split(variant.settings.args).shaping)
            try:
                self._collections[key] = ask_pytest(
                    self._project, common, self._questions[key], _STRICT
                )
            except PrerequisiteError:
                raise
            except TiersError:  # each tier's own collection then tells whose fault it is
                self._collections[key] = None
        return self._collections[key]

    def _collect_alone(self, variant: Variant) -> Tests:
        settings = variant.settings
        own = (settings.paths, settings.modules, settings.markers, settings.args)
        key = self._environment(variant, *own)
        if key not in self._alone:
            try:
                self._alone[key] = collect_tier(self._project, variant)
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
        settings = variant.settings
        ignored = _split(settings.args).ignored
        texts = [*(settings.paths or ()), *ignored, settings.markers or ""]
        places = _places(variant)
        if not settings.paths or any(set(names_in(text)) - places.keys() for text in texts):
            return None
        for file in _files(variant):
            path = self._project.root / file
            if not path.exists() or _may_have_own_settings(path, self._project.root):
                return None
        markers = settings.markers and fill(settings.markers, places)
        paths = tuple(fill(path, places) for path in settings.paths)
        return Question(paths, markers, ignored=tuple(fill(path, places) for path in ignored))


def _may_have_own_settings(path: Path, root: Path) -> bool:
    """pytest takes its settings from the nearest such file above the paths that it is given."""
    for folder in (path, *path.parents):
        if root in folder.parents and folder.is_dir():
            suffixes = {file.suffix for file in folder.iterdir()}
            if suffixes & {".ini", ".toml", ".cfg"}:
                return True
    return False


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


def _resolves(listing: Listing, file: str) -> bool:
    return any(lies_in(test, file) for test in listing.tests) and not any(
        lies_in(other, file) for other in listing.errors
    )


def _unfiltered(variant: Variant) -> Variant:
    return with_settings(variant, markers="", args=_plugin_options(variant.settings.args))


def _plugin_options(args: list[str]) -> list[str]:
    """Of a tier's arguments, those that tests may need to be collected and that hide none."""
    return [
        word
        for before, word in zip(["", *args], args, strict=False)
        if {before, word} & {"-p", "-c", "--import-mode"} or word.startswith("--import-mode=")
    ]
