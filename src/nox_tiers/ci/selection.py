"""Which tests a tier selects, and which the project has. Each question is put to pytest once."""

import functools
from pathlib import PurePosixPath

import msgspec

from nox_tiers.config.project import Project, Variant
from nox_tiers.errors import PrerequisiteError, TiersError
from nox_tiers.files import digest_of
from nox_tiers.run import collect

Tests = dict[str, list[str]]
"""Each test's id, with the names of its markers."""


class Selections:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._answers: dict[str, Tests | TiersError] = {}

    def of(self, variant: Variant) -> Tests:
        settings = variant.settings
        question = [settings.paths, settings.modules, settings.markers, settings.args]
        text = msgspec.json.encode([*question, settings.env, settings.python], order="sorted")
        key = digest_of(text, variant.row if b"{matrix." in text else None)
        if key not in self._answers:
            try:
                self._answers[key] = collect(self._project, _changed(variant, platforms=None))
            except TiersError as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], TiersError):
            raise answer
        return answer

    def everything(self, markers: str = "") -> Tests:
        """The project's tests that match an expression, whichever tier selects them."""
        answers = [self.of(_changed(source, markers=markers)) for source in self._sources]
        return {test: names for answer in answers for test, names in answer.items()}

    @functools.cached_property
    def _sources(self) -> list[Variant]:
        """What collects every test: pytest's own `testpaths`, then the tiers' paths beyond them."""
        variants = [
            _changed(variant, markers="", args=_plugin_options(variant.settings.args))
            for variants in self._project.variants.values()
            for variant in variants
            if variant.settings.is_pytest
        ]
        local = [variant for variant in variants if variant.settings.paths is not None]
        sources = [self._default_source(local)] if local else []
        for variant in sorted(local, key=lambda each: min(map(len, each.settings.paths or [""]))):
            files = {_file(test) for source in sources for test in self.of(source)}
            paths = [_file(path) for path in variant.settings.paths or ()]
            beyond = [p for p in paths if not any(file.is_relative_to(p) for file in files)]
            if beyond:
                sources.append(_changed(variant, paths=list(map(str, beyond))))
        return sources + [variant for variant in variants if variant.settings.modules]

    def _default_source(self, variants: list[Variant]) -> Variant:
        """Tiers may have different packages: take the first whose own can import every test."""
        errors = []
        for variant in {str(v.settings.python): v for v in reversed(variants)}.values():
            source = _changed(variant, paths=[])
            try:
                self.of(source)
            except PrerequisiteError:
                raise
            except TiersError as error:
                errors.append(error)
            else:
                return source
        raise errors[0]


def _changed(variant: Variant, **settings: object) -> Variant:
    return variant._replace(settings=msgspec.structs.replace(variant.settings, **settings))


def _file(test: str) -> PurePosixPath:
    return PurePosixPath(test.removeprefix("{project}/").partition("::")[0])


def _plugin_options(args: list[str]) -> list[str]:
    """Of a tier's arguments, those that tests may need to be collected and that hide none."""
    return [
        word
        for before, word in zip(["", *args], args, strict=False)
        if {before, word} & {"-p", "-c", "--import-mode"} or word.startswith("--import-mode=")
    ]
