"""Real PyInstaller builds."""

import json

import pytest
from support.tool import DIST

pytestmark = pytest.mark.slow
TIER = '\n[tier.t]\nbinary = "built"\ncommand = ["tool"]\n'
SPEC = """
    a = Analysis(["../main.py"], datas=[("../bundled.txt", ".")])
    exe = EXE(PYZ(a.pure), a.scripts, exclude_binaries=True, name="tool")
    COLLECT(exe, a.binaries, a.datas, name="tool")
"""


def test_a_spec_freezes_the_stamped_copy_of_an_installed_project(project):
    project.write(
        "pyproject.toml",
        """
        project = { name = "app", version = "1" }
        build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }
        """,
    )
    project.write("src/app/__init__.py", "COMMIT = None\n")
    main = "import app, sys; print(app.COMMIT, open(sys._MEIPASS + '/bundled.txt').read())"
    project.write("main.py", main)
    project.write("bundled.txt", "bundled text")
    project.write("build/tool.spec", SPEC)
    project.write(".gitignore", "dist/\n__pycache__/")
    project.config(
        '[binary]\nname = "tool"\nspec = "build/tool.spec"\n'
        'stamp = { file = "src/app/__init__.py", find = "None", replace = "\'{commit}\'" }' + TIER
    )
    commit = project.commit()
    project.nox("-s", "build")
    assert f"{commit[:7]} bundled text" in project.tiers("run", "t")
    assert project.report()["binary"]["origin"] == "dist"
    assert project.git("status", "--short") == ""

    (project.root / "bundled.txt").unlink()
    assert "bundled.txt" in project.tiers("build", code=3)
    assert "bundled text" in project.run(str(project.root / DIST / "tool")).stdout


def test_a_script_can_become_one_file_whose_inside_is_inspected(project):
    project.write("cli.py", "import sys; print('frozen:', sys.frozen)")
    project.config('[binary]\nname = "tool"\nscript = "cli.py"\nfreeze.one-file = true' + TIER)
    project.tiers("build")
    assert [path.name for path in (project.root / DIST).iterdir()] == ["tool"]
    assert "frozen: True" in project.tiers("run", "t")

    rules = '[validate]\ntier = "t"\ndeny-libraries = ["{}"]\n'
    config = (project.root / "tiers.toml").read_text() + rules
    project.config(config.replace("{}", "libabsent.so*"))
    assert "(inside tool/" in project.tiers("validate", f"{DIST}.tar.gz")  # its highest glibc
    project.config(config.replace("{}", "base_library.*"))
    assert "inside tool/base_library.zip" in project.tiers("validate", f"{DIST}/tool", code=1)


PYPROJECT = """
    project = { name = "app", version = "1", scripts.tool = "app:main" }
    build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }
"""
# Prints every module, script and data file of a bundle. Run by the Python that froze it.
CONTENTS = """
import hashlib, json, marshal, pathlib, sys, types
from PyInstaller.archive.readers import CArchiveReader

def described(code):
    constants = [
        described(each) if isinstance(each, types.CodeType)
        else sorted(map(repr, each)) if isinstance(each, frozenset) else repr(each)
        for each in code.co_consts
    ]
    places = code.co_filename, code.co_firstlineno, code.co_linetable
    return repr([code.co_code, code.co_names, code.co_varnames, code.co_flags, places, constants])

executable = pathlib.Path(sys.argv[1])
package = CArchiveReader(str(executable))
found = {f"option {name}": "" for name in package.options}
found |= {str(path.relative_to(executable.parent)): "" for path in executable.parent.rglob("*")}
for name, (*_, kind) in package.toc.items():
    if kind == "z":
        modules = package.open_embedded_archive(name)
        for module, (sort, *_) in modules.toc.items():
            code = modules.extract(module)
            found[f"module {module}"] = f"{sort} {code and described(code)}"
    elif kind in "sm":
        found[f"script {name}"] = described(marshal.loads(package.extract(name)))
    else:  # the order inside base_library.zip differs from build to build
        found[f"file {name}"] = "" if name.endswith(".zip") else repr(package.extract(name))
print(json.dumps({name: hashlib.sha256(text.encode()).hexdigest() for name, text in found.items()}))
"""
# Stands in for a spec's analysis, which takes seconds, where only its own Python matters.
QUICK_SPEC = """
import glob, os, pathlib, subprocess
def make(name, *words):
    path = pathlib.Path(DISTPATH, name)
    path.write_text(f'#!/bin/sh\\necho "tool {words}"\\n')
    path.chmod(0o755)
"""


def used(project, *options):
    """What the tested binary printed, and where it came from."""
    output = project.tiers("run", "t", *options)
    printed = next(line for line in output.splitlines() if line.startswith("tool "))
    return printed.removeprefix("tool "), project.report()["binary"]["origin"]


def quick_spec(project, code):
    project.write("tool.spec", f"# {project.temp}, so no earlier run built it{QUICK_SPEC}{code}")
    project.config('python.project = false\n[binary]\nname = "tool"\nspec = "tool.spec"' + TIER)
    project.write(".gitignore", "dist/\n__pycache__/\n*.local")
    project.commit()


def test_only_what_the_build_read_listed_or_looked_for_rebuilds_it(project):
    project.own_cache()
    project.write("pyproject.toml", PYPROJECT)
    project.write(".gitignore", "dist/\n__pycache__/\ngenerated.py\n.env")
    project.write("src/app/data/a.txt")
    project.write("src/app/.env", "SECRET=1")
    project.write(
        "src/app/__init__.py",
        """
        import pathlib
        def main():
            try:
                from app.generated import WORD
            except ImportError:
                WORD = "absent"
            files = pathlib.Path(__file__).parent.rglob("*.*")
            print("tool", WORD, *sorted(file.name for file in files))
        """,
    )
    project.write("tests/test_it.py")
    binary = '[binary]\nname = "tool"\nentry-point = "tool"\nfreeze.args = ["--collect-data=app"]'
    project.config(binary + TIER)
    project.commit()
    assert used(project) == ("absent a.txt", "built")

    for name in ("tests/test_it.py", "tests/test_new.py", "docs/index.md", "CHANGES.md"):
        project.write(name, "# edited")
    project.config(binary + TIER + 'timeout = "3m"')
    project.commit()
    assert used(project) == ("absent a.txt", "cache")

    project.write("src/app/data/b.txt")
    assert used(project) == ("absent a.txt b.txt", "built")
    project.write("src/app/generated.py", "WORD = 'generated'")
    assert used(project) == ("generated a.txt b.txt", "built")
    (project.root / "src/app/generated.py").unlink()
    assert used(project) == ("absent a.txt b.txt", "cache")


def test_a_specs_own_python_is_observed_and_a_program_it_starts_counts_for_all(project):
    project.write("word.txt", "one")
    quick_spec(
        project,
        "if os.path.exists('flag'): subprocess.run(['cat', 'notes.txt'])\n"
        "os.path.exists('settings.local')\n"
        "make('tool', open('word.txt').read(), len(glob.glob('parts/*')))",
    )
    assert used(project) == ("('one', 0)", "built")
    project.write("notes.txt", "first")
    assert used(project) == ("('one', 0)", "cache")
    project.write("word.txt", "two")
    assert used(project) == ("('two', 0)", "built")
    project.write("parts/a")
    assert used(project) == ("('two', 1)", "built")
    project.write("flag")
    project.write("settings.local")
    assert "looked for settings.local and did not get it" in project.tiers("run", "t")
    project.write("notes.txt", "second")
    assert used(project)[1] == "built"


def test_a_bundle_follows_tags_generated_files_and_editable_siblings(project):
    backend = 'build-system = {{ requires = ["{}"], build-backend = "{}" }}\n'
    project.write(
        "pyproject.toml",
        backend.format('hatchling", "hatch-vcs', "hatchling.build")
        + 'project = { name = "app", dynamic = ["version"] }\n'
        + 'tool.hatch.version.source = "vcs"\n'
        + 'tool.hatch.build.hooks.vcs.version-file = "src/app/_version.py"',
    )
    project.write("src/app/__init__.py", "from app._version import __version__")
    # setuptools serves this layout through an import hook, and not through a path.
    sibling = backend.format("setuptools", "setuptools.build_meta")
    project.write("../lib/pyproject.toml", sibling + 'project = { name = "lib", version = "1" }')
    project.write("../lib/lib/__init__.py", "WORD = 'one'")
    spec = "import app, lib, importlib.metadata as m\n"
    project.write(
        "tool.spec", QUICK_SPEC + spec + "make('tool', m.version('app'), app.__version__, lib.WORD)"
    )
    project.config(
        'python.deps = ["-e ../lib"]\n[binary]\nname = "tool"\nspec = "tool.spec"' + TIER
    )
    project.write(".gitignore", "dist/\n__pycache__/\n_version.py")
    project.commit()
    project.git("tag", "v1.0")
    project.tiers("build")
    assert used(project) == ("('1.0', '1.0', 'one')", "dist")

    project.git("tag", "-am", "Release", "v2.0")
    assert "'2.0', '2.0'" in project.tiers("run", "t", env={"CI": "true"})
    project.git("clean", "-fdxq")
    assert used(project) == ("('2.0', '2.0', 'one')", "cache")
    project.write("../lib/lib/__init__.py", "WORD = 'two'")
    assert used(project) == ("('2.0', '2.0', 'two')", "built")


def test_a_bundle_follows_the_source_of_a_compiled_extension(project):
    project.write(
        "pyproject.toml",
        """
        project = { name = "app", version = "1" }
        build-system = { requires = ["setuptools"], build-backend = "setuptools.build_meta" }
        [tool.setuptools]
        packages = ["app"]
        ext-modules = [{ name = "app.fast", sources = ["fast.c"] }]
        """,
    )
    extension = """
        #include <Python.h>
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "one"};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
    """
    project.write("fast.c", extension)
    project.write("app/__init__.py")
    project.write("tests/test_it.py")
    project.write("tool.spec", QUICK_SPEC + "from app import fast\nmake('tool', fast.__doc__)")
    project.config('[binary]\nname = "tool"\nspec = "tool.spec"' + TIER)
    project.write(".gitignore", "__pycache__/\n*.so\n*.egg-info/\nbuild/")
    project.commit()
    assert used(project) == ("('one',)", "built")
    project.write("tests/test_it.py", "# edited")
    assert used(project) == ("('one',)", "cache")
    project.write("fast.c", extension.replace("one", "two"))
    assert used(project) == ("('two',)", "built")


def test_a_finished_build_of_another_name_is_used_or_kept(project):
    quick_spec(project, "make('quince', 1)")
    assert "made `quince`, which is used under the name `tool`" in project.tiers("run", "t")
    quick_spec(project, "make('quince', 1); make('medlar', 2)")
    output = project.tiers("build", code=3)
    assert "It made medlar, quince." in output
    kept = output.partition("It is kept in ")[2].splitlines()[0]
    assert project.run(f"{kept}/medlar").stdout == "tool (2,)\n"


@pytest.mark.parametrize("one_file", ["false", "true"])
def test_a_patched_bundle_holds_what_a_full_build_does(project, one_file):
    cache = project.own_cache()
    module = '"""A docstring."""\ndef word():\n    assert False\n    return "{}"  # STAMP\n'
    script = "import app.words\nprint('tool', app.words.word(), {})\n"
    project.write("app/__init__.py")
    project.write("app/words.py", module.format("one STAMP"))
    project.write("cli.py", script.format(1))
    project.write(".gitignore", "dist/\n__pycache__/")
    project.config(
        f"""
        [binary]
        name = "tool"
        script = "cli.py"
        freeze = {{ one-file = {one_file}, args = ["--optimize=2", "--python-option=u"] }}
        env.PYINSTALLER_ZLIB_COMPRESSION_LEVEL = 0  # the default takes seconds
        stamp = {{ file = "app/words.py", find = "STAMP", replace = "{{commit}}" }}
        """
        + TIER
    )
    commit = project.commit()[:7]
    assert used(project) == (f"one {commit} 1", "built")

    def contents():
        (python,) = cache.glob("environments/*/*/bin/pyinstaller")
        binary = project.report()["binary"]["path"]
        return json.loads(project.run(python.with_name("python"), "-Bc", CONTENTS, binary).stdout)

    first = contents()
    project.write("app/words.py", module.format("a longer two STAMP"))
    project.write("cli.py", script.format(2))
    assert used(project, "--affected") == (f"a longer two {commit} 2", "patched")
    assert not project.report()["binary"]["verified"]
    patched = contents()
    assert {name for name in first if first[name] != patched[name]} == {
        "module app.words",
        "script cli",
    }
    assert used(project) == (f"a longer two {commit} 2", "built")
    assert contents() == patched
    assert used(project)[1] == "cache"


def test_an_edit_that_a_patch_cannot_serve_gets_a_full_build(project):
    """The spec fails once a file outside the project exists, which shows that it ran again."""
    stop = project.root.parent / "stop"
    spec = SPEC.replace("../main.py", "cli.py").replace('("../bundled.txt", ".")', "")
    project.write("tool.spec", f"import os; assert not os.path.exists({str(stop)!r})\nif 1:{spec}")
    script = "import ctypes\nfrom importlib.metadata import version\n"
    project.write("cli.py", script)
    project.config('[binary]\nname = "tool"\nspec = "tool.spec"' + TIER)
    project.tiers("run", "t")
    stop.touch()
    for edit, reason in {
        "if False: import colorsys": "the imports of cli changed",
        "version('pyinstaller')": "the imports of cli changed",
        "ctypes.CDLL('libz.so.1')": "the imports of cli changed",
        "raise SystemExit(9)": "the patched binary did not start",
    }.items():
        project.write("cli.py", f"{script}{edit}\n")
        output = project.tiers("run", "t", "--affected", code=3)
        assert f"Not patching tool: {reason}" in output
        assert "PyInstaller failed" in output
    project.write("cli.py", f"{script}print('tool two')\n")
    assert used(project, "--affected") == ("two", "patched")
    assert "PyInstaller failed" in project.tiers("build", code=3)


def test_a_spec_asks_git_and_cannot_change_the_repository(project):
    describe = "subprocess.check_output('git describe --tags --dirty', shell=True, text=True)"
    change = "subprocess.run('git tag mine; git push --mirror origin', shell=True)"
    quick_spec(project, f"make('tool', {describe}.strip()); {change}")
    project.git("tag", "v1")
    assert used(project) == ("('v1',)", "built")
    assert project.git("tag") == "v1"
    project.git("tag", "-am", "Release", "v2")
    project.write(".gitignore", "__pycache__/")
    assert used(project) == ("('v2-dirty',)", "built")
    project.git("checkout", ".gitignore")
    assert used(project) == ("('v2',)", "built")


@pytest.mark.parametrize(
    ("code", "last_line"),
    [
        ("open('a.local')", "git ignores a.local. Add it to `binary.inputs`."),
        ("import absent", "Add the package that holds `absent`, or its group, to `binary.python`."),
        ("1 / 0", "ZeroDivisionError: division by zero"),
    ],
)
def test_a_failed_builds_hint_follows_from_its_log(project, code, last_line):
    project.write("a.local")
    quick_spec(project, code)
    assert project.tiers("build", code=3).strip().endswith(last_line)


def test_a_mapped_package_spawns_a_child_and_a_second_worktree_builds_nothing(project):
    project.write(
        "pyproject.toml",
        """
        project = { name = "app", version = "1", scripts.tool = "app:main" }
        build-system = { requires = ["setuptools"], build-backend = "setuptools.build_meta" }
        [tool.setuptools]
        packages = ["app", "app.words"]
        package-dir = { app = "cli", "app.words" = "other" }
        """,
    )
    project.write(
        "cli/__init__.py",
        """
        import multiprocessing, os
        from app.words import WORD
        def main():
            assert "STARTED" not in os.environ
            os.environ["STARTED"] = "1"
            child = multiprocessing.get_context("spawn").Process(target=print, args=["tool", WORD])
            child.start()
            child.join()
        """,
    )
    project.write("other/__init__.py", "WORD = 'one'")
    project.write(".gitignore", "__pycache__/\n*.egg-info/")
    project.config('[binary]\nname = "tool"\nentry-point = "tool"' + TIER)
    project.commit()
    assert used(project)[0] == "one"
    second = project.root.with_name("second")
    project.git("worktree", "add", "-q", second)
    assert "from the cache" in project.tiers("run", "t", cwd=second)
    project.write(second / "other/__init__.py", "WORD = 'two'")
    assert "tool two" in project.tiers("run", "t", cwd=second)
