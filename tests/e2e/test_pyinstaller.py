"""Real PyInstaller builds."""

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
