"""Following a project's shell commands, through tox, hatch, make and scripts, to its tests."""

import enum
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.merge import Raw
from nox_tiers.init.installs import EDITABLE, Installs
from nox_tiers.inputs.tree import unignored
from nox_tiers.provision.python import tox_hatch
from nox_tiers.provision.python.packaging_tools import PackagingTools
from nox_tiers.provision.python.project import pyproject_of, table
from nox_tiers.system import process
from nox_tiers.system.errors import TiersError
from nox_tiers.system.home import make_home

_OPERATORS = "();<>|&\n"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_PREFIXES = {"then", "else", "do", "exec", "time", "env", "export", "source", ".", "bash", "sh"}
_NOT_WORTH_NAMING = {"echo", "printf", "set", "if", "elif", "fi", "for", "done", "ls", "activate"}
_MOST_NESTED = 20


class Kind(enum.Enum):
    PYTEST = enum.auto()
    UNITTEST = enum.auto()
    OWN_RUNNER = enum.auto()


class Found(NamedTuple):
    """A command that runs tests."""

    kind: Kind
    arguments: list[str]
    """Those of pytest or unittest. For the project's own runner, those of Python."""
    variables: dict[str, str]
    python: Raw
    root_on_path: bool
    line: str


class _Shell(NamedTuple):
    variables: dict[str, str]
    arguments: Sequence[str] = ()
    environment: Mapping[str, object] = {}
    """The tox or hatch environment, as a key of `[python]`."""
    scripts: Mapping[str, list[str]] = {}
    depth: int = 0


class Follower:
    """Reads commands in the order in which they run. It runs none of them."""

    def __init__(self, tools: PackagingTools, version: str) -> None:
        self._tools = tools
        self._root = tools.root
        self._version = version
        self._installs = Installs(tools.root)
        self._resolver: dict[str, str] = {}
        self.found: list[Found] = []
        self.failures: list[str] = []
        self.commands: list[str] = []
        """Those that neither install packages nor run tests that we can carry over."""
        self.settings = self._installs.left_out

    def follow(self, script: str, variables: Mapping[str, str] = {}) -> None:
        self._script(script, _Shell(dict(variables)))

    def _script(self, script: str, shell: _Shell) -> None:
        shell = shell._replace(variables=dict(shell.variables), depth=shell.depth + 1)
        folder = "."
        for written in _commands_in(script):
            words = self._expanded(written, shell)
            variables = {}
            while words and (words[0] in _PREFIXES or _ASSIGNMENT.fullmatch(words[0])):
                if assignment := _ASSIGNMENT.fullmatch(words.pop(0)):
                    variables[assignment[1]] = assignment[2]
            if "$GITHUB_ENV" in written or "${GITHUB_ENV}" in written:
                self.commands.append(" ".join(written))
            elif not words:
                shell.variables.update(variables)
            elif words[0] == "cd":
                folder = words[-1]
            elif self._root / folder != self._root and "$" not in folder:
                self.commands.append(f"cd {folder} && {shlex.join(words)}")
            else:
                before = len(self.found)
                inner = shell._replace(variables=shell.variables | variables)
                if shell.depth > _MOST_NESTED or not self._command(words, inner):
                    self.commands.append(" ".join(written))
                elif len(self.found) > before and _has_unknown(written, shell):
                    self.settings.append(f"a variable's value in `{' '.join(written)}`")

    def _expanded(self, written: list[str], shell: _Shell) -> list[str]:
        known = {"PWD": str(self._root), "GITHUB_WORKSPACE": str(self._root), **shell.variables}
        words: list[str] = []
        for word in written:
            if word in ("$@", "${@}", "$*", "${*}"):
                words += shell.arguments
            elif word.startswith((">", "<")):
                break
            elif _ASSIGNMENT.fullmatch(word) and "${UNKNOWN}" in word:
                words.append(word)
            else:
                text = _VARIABLE.sub(lambda m: known.get(m[1] or m[3], m[2] or ""), word)
                words += text.split() if _VARIABLE.fullmatch(word) else [text]
        return words

    def _command(self, words: list[str], shell: _Shell, *, as_module: bool = False) -> bool:
        """Returns whether we know what it does."""
        if not words:
            return False
        if words[0] in shell.scripts:
            self._run_script(words[0], words[1:], shell)
            return True
        program = Path(words[0]).name.removesuffix(".exe").partition("@")[0]
        match [program, *words[1:]]:
            case [_, "--version" | "-V"]:
                pass
            case ["pytest" | "py.test", *rest]:
                self._add(Kind.PYTEST, rest, shell, as_module)
            case ["unittest" | "xmlrunner", *rest]:
                self._add(Kind.UNITTEST, rest, shell, as_module)
            case ["pip" | "pip3", "install", *rest] | ["uv", "pip", "install" | "sync", *rest]:
                self._installs.pip(rest)
                self._keep_resolver(shell.variables)
            case ["uv" | "poetry" | "pdm" as tool, "sync" | "install", *rest]:
                self._installs.sync(tool, rest)
                self._keep_resolver(shell.variables)
            case ["uv", "run", *rest]:
                command = self._installs.uv_run(rest, syncs=True)
                if "-m" in rest[: len(rest) - len(command)]:
                    command = ["python", "-m", *command]
                return self._command(command, shell)
            case ["uvx", *rest] | ["uv", "tool", "run", *rest] | ["pipx", "run", *rest]:
                return self._command(Installs(self._root).uv_run(rest, syncs=False), shell)
            case ["poetry" | "pdm" | "pipenv", "run", *rest]:
                return self._command(
                    rest, shell._replace(scripts=self._task_scripts("pdm.scripts"))
                )
            case ["poe", *rest] if rest and rest[0] in self._task_scripts("poe.tasks"):
                return self._command(rest, shell._replace(scripts=self._task_scripts("poe.tasks")))
            case ["uv", "venv" | "python", *_] | ["venv", *_] | ["poetry", "config", *_]:
                pass
            case ["coverage", "run", *rest]:
                self.settings.append("`coverage run`. For a pytest tier, see `min-coverage`")
                start = [i for i, word in enumerate(rest) if word == "-m" or word.endswith(".py")]
                if "-m" in rest:
                    start = [rest.index("-m")]
                return bool(start) and self._python(rest[start[0] :], shell)
            case ["tox", *rest]:
                return self._tox(rest, shell)
            case ["hatch", "run" | "test" as action, *rest]:
                return self._hatch(action, rest, shell)
            case ["make", *rest] if re.search("test|cov", " ".join(rest)):
                return self._make(rest, shell)
            case [_, *rest] if _PYTHON.fullmatch(program):
                return self._python(rest, shell)
            case _:
                return program in _NOT_WORTH_NAMING or self._file(words, shell)
        return True

    def _python(self, words: list[str], shell: _Shell) -> bool:
        if "-c" in words[:1]:
            return False
        if "-m" in words[:-1]:
            options = words[: words.index("-m")]
            rest = words[len(options) + 1 :]
            if all(word.startswith("-") or ":" in word or word.isalpha() for word in options):
                inner = shell._replace(variables=shell.variables | self._as_variables(options))
                if self._command(rest, inner, as_module=True):
                    return True
        named = [word for word in words if not word.startswith("-")]
        runs_tests = bool(named) and "test" in named[0].replace("latest", "")
        if runs_tests or named[:2] in (["manage.py", "test"], ["django", "test"]):
            self._add(Kind.OWN_RUNNER, words, shell, root_on_path=False)
            return True
        return False

    def _as_variables(self, options: list[str]) -> dict[str, str]:
        """Python's own options, for a tier that does not start it by name."""
        text = " ".join(options)
        variables = {}
        if warnings := re.findall(r"-W ?(\S+)", text):
            variables["PYTHONWARNINGS"] = ",".join(warnings)
        if re.search("-X ?dev", text):
            variables["PYTHONDEVMODE"] = "1"
        if rest := re.sub(r"-W ?\S+|-X ?dev|-u", "", text).strip():
            self.settings.append(f"Python's options `{rest}`")
        return variables

    def _add(self, kind: Kind, words: list[str], shell: _Shell, root_on_path: bool) -> None:
        self._keep_resolver(shell.variables)
        python: Raw = dict(shell.environment or self._installs.python)
        if self._resolver:
            python["env"] = python.get("env", {}) | self._resolver
        start = {Kind.UNITTEST: "python -m unittest", Kind.OWN_RUNNER: "python"}.get(kind)
        start = start or ("python -m pytest" if root_on_path else "pytest")
        line = f"{start} {shlex.join(words)}".strip()
        variables = {name: v for name, v in shell.variables.items() if name not in self._resolver}
        self.found.append(Found(kind, words, variables, python, root_on_path, line))

    def _keep_resolver(self, variables: Mapping[str, str]) -> None:
        for name in ("UV_RESOLUTION", "UV_PRERELEASE", "UV_EXCLUDE_NEWER", "UV_CONSTRAINT"):
            if variables.get(name) and "$" not in variables[name]:
                self._resolver[name] = variables[name]

    def _file(self, words: list[str], shell: _Shell) -> bool:
        file = self._root / words[0]
        if Path(words[0]).is_absolute() or not file.is_file():
            return False
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if file.suffix == ".sh" or re.match(r"#!.*\b(ba)?sh\b", text):
            self._script(text, shell._replace(arguments=words[1:]))
            return True
        return file.suffix == ".py" and self._python(words, shell)

    def _task_scripts(self, key: str) -> dict[str, list[str]]:
        scripts = {}
        for name, task in table(pyproject_of(self._root), f"tool.{key}").items():
            if isinstance(task, dict) and task.keys() <= {"cmd", "shell", "help"}:
                task = task.get("cmd") or task.get("shell")
            if isinstance(task, str):
                scripts[name] = [task]
        return scripts

    def _run_script(self, name: str, arguments: Sequence[str], shell: _Shell) -> None:
        others = {key: lines for key, lines in shell.scripts.items() if key != name}
        for line in shell.scripts[name]:
            given = shlex.join(arguments)
            line = re.sub(r"\{args(?::([^}]*))?\}", lambda m: m[1] or "", line)
            self._script(f"{line.removeprefix('- ')} {given}", shell._replace(scripts=others))

    def _tox(self, words: list[str], shell: _Shell) -> bool:
        posargs = words[words.index("--") + 1 :] if "--" in words else []
        chosen = re.search(r"(?:^| )-e ?([^\s-]\S*)", " ".join(words[: len(words) - len(posargs)]))
        named = chosen[1] if chosen else shell.variables.get("TOXENV", "")
        try:
            names = named.split(",") if named else tox_hatch.tox_names(self._tools)
            name = tox_environment(names, self._version)
            if name == "py" and named and not re.search(r"\bpy|3", named):
                name = names[0]
            found = tox_hatch.ask_tox(self._tools, name, self._version, posargs)
        except TiersError as error:
            self.failures.append(str(error))
            return False
        others = [each for each in names if each != name and not re.fullmatch(r"py\d*", each)]
        if others:
            self.settings.append(f"tox's other environments: {', '.join(others)}")
        self.settings.append(EDITABLE)
        self._enter({"tox": name}, found, ["commands"], shell)
        return True

    def _hatch(self, action: str, words: list[str], shell: _Shell) -> bool:
        words = [word for word in words if not word.startswith("+")]
        if action == "test":
            paths = [word for word in words if (self._root / word).exists()]
            words = ["hatch-test:run", "-p", "no:randomly", *(paths or ["tests"])]
        if not words:
            return False
        name, _, script = words[0].rpartition(":")
        name = name or "default"
        try:
            found = tox_hatch.ask_hatch(self._tools, name, self._version)
            environment: Raw = {"hatch": name}
        except TiersError as error:
            self.failures.append(str(error))
            written = table(tox_hatch.hatch_settings(self._root), f"envs.{name}")
            found = tox_hatch.hatch_environment(written)
            environment = {"deps": found.deps, "extras": found.extras, "groups": found.groups}
            self.settings.append(f"what hatch adds to its environment {name}, such as overrides")
        self._enter(environment, found, [script, *words[1:]], shell)
        return True

    def _enter(
        self, environment: Raw, found: tox_hatch.NamedEnvironment, words: list[str], shell: _Shell
    ) -> None:
        variables = {}
        for name, value in shell.variables.items():
            if any(fnmatchcase(name, glob) for glob in found.passed):
                variables[name] = value
        if found.unapplied:
            self.settings.append(f"these settings: {', '.join(found.unapplied)}")
        inner = _Shell(variables | found.variables, (), environment, found.scripts, shell.depth)
        if not self._command(words, inner):
            self.commands.append(shlex.join(words))

    def _make(self, words: list[str], shell: _Shell) -> bool:
        """In a copy, since even a dry run executes some lines."""
        copy = self._tools.scratch / "copy"
        if not copy.exists():
            for name in unignored(self._root):
                if (self._root / name).is_file():
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(self._root / name, copy / name)
        env = make_home(self._tools.scratch / "home", self._tools.scratch)
        env["PATH"] = self._tools.variables.get("PATH", "")
        try:
            command = ["make", "--dry-run", "--no-print-directory", *words]
            script = process.check("Asking make", command, env=env, cwd=copy, timeout=60)
        except TiersError as error:
            self.failures.append(str(error))
            return False
        self._script(script.replace(str(copy), str(self._root)), shell)
        return True


def tox_environment(names: Sequence[str], version: str) -> str:
    """The first that is for this Python, such as `py312-django5`."""
    factors = {version, f"py{version}", f"py{version.replace('.', '')}", version.replace(".", "")}
    for name in names:
        if factors.intersection(name.split("-")):
            return "py" if "-" not in name and name[:2] == "py" and "." not in name else name
    for name in names:
        if name in ("test", "tests"):
            return name
    return "py"


def _has_unknown(words: Sequence[str], shell: _Shell) -> bool:
    known = {"PWD", "GITHUB_WORKSPACE", *shell.variables}
    names = _VARIABLE.findall(" ".join(words))
    return any((braced or plain) not in known for braced, _, plain in names) or "$" in words


def _commands_in(script: str) -> Iterator[list[str]]:
    """The words of each simple command. A redirection stays at the end, as `>` and a name."""
    script = re.sub(r"(?m)(^|\s)#.*", "", script.replace("\r\n", "\n")).replace("\\\n", " ")
    script = re.sub(r"\$\(pwd\)", "${PWD}", re.sub(r" \d>&?", " >", script))
    lexer = shlex.shlex(f"{script}\n", posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    try:
        for word in lexer:
            if not word or word.strip(_OPERATORS) or word[0] in "<>":
                words.append(word)
            elif words:
                yield words
                words = []
    except ValueError:  # a quote that only another shell closes
        yield [*words, "..."]
