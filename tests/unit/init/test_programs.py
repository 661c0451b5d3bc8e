"""Whether a test file can reach a program on PATH."""

import pytest

from nox_tiers.init.programs import programs_in


@pytest.mark.parametrize(
    ("source", "reaches"),
    [
        ("subprocess.run(['plum', '--help'])", True),
        ("base = ['plum']\ncheck_output(base + words)", True),
        ("pexpect.spawn(f'plum {words}')", True),
        ("subprocess.run(shlex.split('plum list'))", True),
        ("PLUM = shutil.which('plum')", True),
        ("subprocess.run([sys.executable, '-m', 'plum'])", False),
        ("subprocess.run(['uv', 'run', 'plum'])", False),
        ("monkeypatch.setattr(sys, 'argv', ['plum', 'list'])", False),
        ("command = command + ['plum']\nrun(command)", False),
    ],
)
def test_only_a_start_by_name_counts(tmp_path, source, reaches):
    (tmp_path / "test_it.py").write_text(source)
    assert ("plum" in programs_in(tmp_path / "test_it.py").started) == reaches
