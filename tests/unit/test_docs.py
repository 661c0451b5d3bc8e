"""The reference is current, and each example, name and link in the manual is real."""

import difflib
import re
import runpy
import shlex
import subprocess
import sys
import tomllib

import msgspec
import pytest
from markdown_it import MarkdownIt
from support.project import REPOSITORY

from nox_tiers.cli import parsers
from nox_tiers.commands.schema import json_schema
from nox_tiers.config.load import from_raw
from nox_tiers.config.schema.base import Table
from nox_tiers.history.report import Report

PAGES = [
    *sorted(REPOSITORY.glob("*.md")),
    *sorted(REPOSITORY.glob("docs/*.md")),
    REPOSITORY / "examples/README.md",
]
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix()
)
SCHEMA = json_schema()
REPORT = msgspec.json.schema(Report)
DEFINITIONS = SCHEMA["$defs"] | REPORT["$defs"]
KEYS = set().union(*(table["properties"] for table in SCHEMA["$defs"].values()))
COMMANDS = parsers()[1]

# What the manual shows of other programs, where it looks like one of our keys or options.
FOREIGN = {
    *("--cov", "--junitxml", "--reruns", "--splits", "pytest_plugins"),
    *("commands", "dependency-groups", "envlist", "testenv"),  # tox.ini and pyproject.toml
    *("contents", "copilot-requests", "create-release", "workflows"),  # GitHub Actions
    *("--project", "--edit", "--rounds", "--slow-rounds"),  # scripts/benchmark
    "--security-opt",  # Docker
    "timed-out",  # a report's status
}


def tokens_of(page):
    """Each element of a page, with those inside paragraphs and tables."""
    found = []
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        found += [token, *(token.children or [])]
    return found


def anchors_of(page):
    """As GitHub makes them from the headings."""
    anchors = set()
    tokens = tokens_of(page)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = "".join(part.content for part in tokens[index + 1].children)
            anchors.add(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return anchors


def holds(node, path):
    """Whether a node of the JSON Schema has this path of keys below it."""
    if not path:
        return True
    if "$ref" in node:
        return holds(DEFINITIONS[node["$ref"].rpartition("/")[2]], path)
    below = node.get("properties", {}).get(path[0], node.get("additionalProperties"))
    if isinstance(below, dict) and holds(below, path[1:]):
        return True
    choices = node.get("anyOf", [])
    if "items" in node:
        choices = [node["items"]]
    return any(holds(choice, path) for choice in choices)


def is_key(name):
    """A guide may start a key's path at any table, as in `ci.on` or `ready.tcp`."""
    path = re.findall(r'"[^"]*"|[^.]+', name)
    if len(path) > 1 and holds(REPORT, path):  # such as `binary.started`
        return True
    return any(holds(table, path) for table in SCHEMA["$defs"].values())


def resembles_a_key(name):
    """Packages and jobs have names with hyphens too, so the hyphen alone says nothing."""
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+", name):
        return False
    return name.startswith(("min-", "max-")) or difflib.get_close_matches(name, KEYS, cutoff=0.75)


def unknown_in_command(line, runner_options):
    """The words of a `tiers` or `nox -s` command that neither we nor pytest know."""
    words = shlex.split(line.replace("[", "").replace("]", ""), comments=True)
    if words[0] == "nox":
        words = ["tiers", "run", *words[words.index("--") + 1 :]]
    name = words[1]
    if name.isupper() or name in ("--help", "--version"):
        return []
    if name not in COMMANDS:
        return [name]
    known = set(COMMANDS[name]._option_string_actions)
    if name == "run":
        known |= runner_options
    unknown = []
    for word in words[2:]:
        if word in ("--", "|"):
            break
        if word.startswith("--") and word.partition("=")[0] not in known:
            unknown.append(word)
    return unknown


def unknown_in(code, runner_options):
    """The keys, commands and options that a piece of code shows, and that do not exist."""
    if re.match(r"tiers \S|nox -s .* -- ", code):
        return unknown_in_command(code, runner_options)
    if option := re.match(r"--[\w-]+", code):
        known = set(runner_options)
        for parser in COMMANDS.values():
            known.update(parser._option_string_actions)
        return [] if option[0] in known else [option[0]]
    if code.lstrip("[").startswith("tool.") or code.endswith((".md", ".yml", ".json", ".toml")):
        return []
    tables = "|".join(SCHEMA["$defs"]["Document"]["properties"])
    forms = [
        r"\[+([a-z][\w.\"/-]*)\]+",  # [ci.job.NAME]
        r"([a-z][\w.-]*) = .*",  # retries = 2
        rf"((?:{tables})\.[\w.-]+)",  # ci.on
    ]
    for form in forms:
        if shown := re.fullmatch(form, code):
            return [] if is_key(shown[1]) else [shown[1]]
    if resembles_a_key(code) and not is_key(code):
        return [code]
    return []


@pytest.fixture(scope="module")
def runner_options(tmp_path_factory):
    command = [sys.executable, "-m", "pytest", "--help"]
    text = subprocess.check_output(command, cwd=tmp_path_factory.mktemp("empty"), text=True)
    return set(re.findall(r"--[\w-]+", text))


@pytest.fixture
def generator():
    return runpy.run_path(str(REPOSITORY / "scripts/reference"))


def test_the_reference_and_the_json_schema_are_current(generator):
    for path, text in generator["files"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run `uv run scripts/reference`."


class Kettle(Table, frozen=True):
    max_litres: int = 2
    """The most that it holds."""
    whistles: bool = False


def test_the_generator_describes_a_key_and_names_one_with_no_description(generator):
    page = generator["Page"]()
    page.paragraph("Keys")
    page.keys(Kettle)
    assert "- `max-litres` (integer, default `2`): The most that it holds." in page.lines
    assert page.undescribed == [f"{__name__}.Kettle.whistles"]


def test_the_json_schema_describes_an_inherited_key():
    assert "pytest's `-m`" in SCHEMA["$defs"]["Row"]["properties"]["markers"]["description"]


@each_page
def test_each_config_example_loads(tmp_path, page):
    for token in tokens_of(page):
        if token.type == "fence" and token.info == "toml":
            raw = tomllib.loads(token.content)
            project = from_raw(tmp_path, f"{page.name}, line {token.map[0] + 1}", raw)
            for name, tier in raw.get("tier", {}).items():
                assert (name in project.variants) == tier.get("enabled", True)


@each_page
def test_each_key_command_and_option_exists(page, runner_options):
    unknown = []
    for token in tokens_of(page):
        if token.type == "code_inline":
            unknown += unknown_in(token.content, runner_options)
        elif token.type == "fence":
            for line in re.findall(r"^\$ (?:\S*/|uv run )?(.*)", token.content, re.MULTILINE):
                unknown += unknown_in(line.removesuffix("\\"), runner_options)
    unknown = sorted(set(unknown) - FOREIGN)
    assert not unknown, f"Mend these, or add them to FOREIGN: {' '.join(unknown)}"


@pytest.mark.parametrize(
    "code",
    [
        "ron = 2",
        "ci.ron",
        "[tier.unit.ols]",
        "max-skip",
        "--no",
        "tiers ron",
        "tiers build --cached",
        "nox -s unit -- --cache",
    ],
)
def test_an_invented_name_is_noticed(code, runner_options):
    assert len(unknown_in(code, runner_options)) == 1


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for token in tokens_of(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if not link or link.startswith(("https:", "http:")):
            continue
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken, " ".join(broken)
