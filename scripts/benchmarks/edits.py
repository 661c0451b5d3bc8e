"""Edits for the benchmark: functions that a project's recent commits really changed."""

import ast
import contextlib
import itertools
import random
import re
import subprocess
from typing import NamedTuple

HARMLESS = "len('edited')"
BREAKING = "raise SystemExit('planted')"


class Function(NamedTuple):
    file: str
    name: str

    def __str__(self):
        return f"{self.file}::{self.name}"


def drawn(project, folder, commits, seed):
    """In a seeded order. Each hunk of those commits is one lot for the function around it."""
    hunks = list(_hunks(project, folder, commits))
    random.Random(seed).shuffle(hunks)
    return _functions_around(project, hunks)


def by_commit(project, folder, commits):
    """Each of those commits that can still be reverted, with the functions that it changed."""
    for commit, hunks in itertools.groupby(_hunks(project, folder, commits), lambda hunk: hunk[0]):
        if _apply(project, commit, folder, "--reverse", "--check"):
            yield commit, list(_functions_around(project, hunks))


@contextlib.contextmanager
def reverted(project, commit, folder):
    assert _apply(project, commit, folder, "--reverse")
    try:
        yield
    finally:
        assert _apply(project, commit, folder)


@contextlib.contextmanager
def edited(project, function, statement):
    """While the block runs, the function begins with this statement."""
    path, first = project / function.file, first_statement(project, function)
    original = path.read_bytes()
    lines = original.splitlines(keepends=True)
    start = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
    lines.insert(start - 1, f"{' ' * first.col_offset}{statement}\n".encode())
    path.write_bytes(b"".join(lines))
    try:
        yield
    finally:
        path.write_bytes(original)


def _apply(project, commit, folder, *options):
    diff = _git(project, "diff", "--binary", f"{commit}^", commit, "--", folder)
    command = ["git", "apply", *options]
    done = subprocess.run(command, cwd=project, input=diff, encoding="utf-8", capture_output=True)
    return done.returncode == 0


def _functions_around(project, hunks):
    seen = set()
    for commit, file, line in hunks:
        if not (project / file).is_file():
            continue
        for name, node in _functions(ast.parse(_git(project, "show", f"{commit}:./{file}"))):
            function = Function(file, name)
            is_inside = node.body[0].lineno <= line <= node.end_lineno
            if is_inside and function not in seen and first_statement(project, function):
                seen.add(function)
                yield function


def _hunks(project, folder, commits):
    recent = _git(project, "rev-list", f"-{commits}", "HEAD").split()
    log = ["log", "-p", "-U0", "--relative", "--format=commit %H", "--no-walk", *recent, "--"]
    commit = file = None
    for line in _git(project, *log, f"{folder}/*.py").splitlines():
        if line.startswith("commit "):
            commit = line.split()[1]
        elif line.startswith("+++ "):
            file = line.removeprefix("+++ b/")
        elif hunk := re.match(r"@@ \S+ \+(\d+)", line):
            yield commit, file, int(hunk[1])


def _functions(node, prefix=""):
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + child.name, child


def first_statement(project, function):
    """After the docstring. None if the function is gone, or has no such line of its own."""
    node = dict(_functions(ast.parse((project / function.file).read_bytes()))).get(function.name)
    body = node.body[1:] if node and ast.get_docstring(node) else node and node.body
    return body[0] if body and body[0].lineno > node.lineno else None


def _git(project, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=project, encoding="utf-8")
