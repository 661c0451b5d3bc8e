"""Finding a project's config and merging its layers."""

import functools
import itertools
import math
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from nox_tiers.config.merge import Raw, merge, settle
from nox_tiers.config.project import Project, Variant
from nox_tiers.config.rules import check_rules
from nox_tiers.config.schema.base import keys_of
from nox_tiers.config.schema.document import Document
from nox_tiers.config.schema.tier import Row, Settings
from nox_tiers.config.shape import check_shape
from nox_tiers.system.errors import ConfigError, UsageError, suggest
from nox_tiers.system.package import FOLDER

MAX_CONFIG_BYTES = 1024 * 1024
MAX_MATRIX_ROWS = 256  # what GitHub Actions allows
_NEVER_INHERITED = ("description", "enabled", "ci")
_BUILT_IN_RUNTIMES = Path(__file__).with_name("runtimes.toml")

T = TypeVar("T")


class _Layer(NamedTuple):
    file: str
    raw: Raw


def load(start: Path | None = None) -> Project:
    """The project whose config is in `start` or the nearest folder above it."""
    return _assemble(*_nearest(start or Path.cwd()))


def without_profiles() -> Raw:
    """The project's config as one file that needs no `extends`. `base` and `[defaults]` stay."""
    root, layer = _nearest(Path.cwd())
    _assemble(root, layer)  # for its errors
    merged = functools.reduce(merge, (each.raw for each in _with_profiles(layer)))
    return {key: value for key, value in merged.items() if key != "extends"}


def _nearest(start: Path) -> tuple[Path, _Layer]:
    start = start.resolve()
    for root in (start, *start.parents):
        if layer := _layer_in(root):
            return root, layer
    raise UsageError(
        f"There is no tiers.toml, and no [tool.tiers] in a pyproject.toml, in {start} or above.",
        "Run `tiers init` in the project's root.",
    )


def find_root() -> Path | None:
    """The project's root, even if its config is wrong."""
    start = Path.cwd().resolve()
    for root in (start, *start.parents):
        if (root / "tiers.toml").is_file() or _layer_in(root):
            return root
    return None


def from_raw(root: Path, file: str, raw: Raw) -> Project:
    """A project whose config is not in a file of its own, such as `{"extends": "name"}`."""
    return _assemble(root.resolve(), _Layer(file, raw))._replace(has_checkout=False)


def read_toml(path: Path) -> Raw:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise ConfigError(str(path), "", "is larger than 1 MiB.", "Share settings with `base`.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise ConfigError(str(path), "", "is not UTF-8.", "Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        fix = _lookalike_in(text, error)
        raise ConfigError(str(path), "", f"is not valid TOML: {error}.", fix) from None


def _lookalike_in(text: str, error: Exception) -> str:
    """Text from a web page can hold a no-break space or a curly quote, which look right."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    if character.isascii():
        return ""
    name = unicodedata.name(character, "")
    return f"The character there is U+{ord(character):04X} {name}. Type it again."


def profiles() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="nox_tiers.profiles")}


def _layer_in(root: Path) -> _Layer | None:
    own = root / "tiers.toml"
    pyproject = root / "pyproject.toml"
    table = read_toml(pyproject).get("tool", {}).get("tiers") if pyproject.is_file() else None
    if table is not None and own.is_file():
        raise ConfigError(
            "tiers.toml", "", "pyproject.toml has a [tool.tiers] too.", "Keep only one of them."
        )
    if own.is_file():
        return _Layer("tiers.toml", read_toml(own))
    return None if table is None else _Layer("pyproject.toml [tool.tiers]", table)


def _with_profiles(layer: _Layer, seen: tuple[str, ...] = ()) -> list[_Layer]:
    check_shape(layer.raw, Document, layer.file)
    name = layer.raw.get("extends")
    if name is None:
        return [layer]
    if name in seen:
        raise ConfigError(layer.file, "extends", f"a cycle: {' -> '.join((*seen, name))}.")
    profile = _Layer(f"profile `{name}`", read_toml(_profile_file(name, layer.file)))
    return [*_with_profiles(profile, (*seen, name)), layer]


def _profile_file(name: str, named_in: str) -> Path:
    for own in FOLDER.glob("*/profile.toml"):  # asking for entry points is 6% of a warm start
        if own.parent.name == name:
            return own
    known = profiles()
    if name not in known:
        raise ConfigError(named_in, "extends", f"no profile `{name}`.", suggest(name, known))
    return Path(known[name].load())


def _assemble(root: Path, layer: _Layer) -> Project:
    file = layer.file
    layers = [each.raw for each in _with_profiles(layer)]
    raw = functools.reduce(merge, layers, read_toml(_BUILT_IN_RUNTIMES))
    shared = merge({"python": raw["python"]} if "python" in raw else {}, raw.get("defaults", {}))
    declared = raw.get("tier", {})
    tiers = {
        name: functools.reduce(merge, _lineage(name, declared, file), shared)
        for name, own in declared.items()
        if own.get("enabled", True)
    }
    if "binary" in raw:
        build_python = merge(raw.get("python", {}), raw["binary"].get("python", {}))
        raw["binary"] = raw["binary"] | {"python": build_python}
    for kind in ("secret", "runtime", "service"):
        for name, table in raw.get(kind, {}).items():
            _convert(table, keys_of(Document)[kind].__args__[1], file, f"{kind}.{name}")
    config = _convert(raw | {"tier": tiers}, Document, file, "")
    variants = {name: _variants(name, tier, file) for name, tier in tiers.items()}
    project = Project(root, file, config, variants)
    check_rules(project)
    return project


def _lineage(name: str, declared: Raw, file: str) -> list[Raw]:
    """A tier's own table, after those that it inherits from."""
    chain = [name]
    while (base := declared[chain[-1]].get("base")) is not None:
        key = f"tier.{chain[-1]}.base"
        if base not in declared:
            raise ConfigError(file, key, f"there is no tier `{base}`.", suggest(base, declared))
        if base in chain:
            cycle = " -> ".join([*chain, base])
            raise ConfigError(file, key, f"a cycle: {cycle}.", "Remove one `base`.")
        chain.append(base)
    inherited = [
        {key: value for key, value in declared[base].items() if key not in _NEVER_INHERITED}
        for base in reversed(chain[1:])
    ]
    return [*inherited, declared[name]]


def _variants(name: str, tier: Raw, file: str) -> list[Variant]:
    matrix: dict[str, Raw] = {
        key: {value: {} for value in settle(rows)} if isinstance(settle(rows), list) else rows
        for key, rows in tier.get("matrix", {}).items()
    }
    size = math.prod(map(len, matrix.values()))
    if not 0 < size <= MAX_MATRIX_ROWS:
        raise ConfigError(
            file, f"tier.{name}.matrix", f"has {size} rows.", f"Give it 1 to {MAX_MATRIX_ROWS}."
        )
    common = {key: value for key, value in tier.items() if key in keys_of(Settings)}
    variants = []
    for values in itertools.product(*matrix.values()):
        row = dict(zip(matrix, values, strict=True))
        merged = functools.reduce(merge, (matrix[key][row[key]] for key in row), common)
        variants.append(Variant(name, row, _convert(merged, Row, file, f"tier.{name}")))
    return variants


def _convert(raw: Raw, table: type[T], file: str, key: str) -> T:
    """Shapes are checked already: what can still be wrong is that a required key is absent."""
    try:
        return msgspec.convert(settle(raw), table)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        cause = re.sub(r"Object missing required field (`.*`)", r"the key \1 is required", cause)
        raise ConfigError(file, (key + place.rstrip("`")).lstrip("."), f"{cause}.") from None
