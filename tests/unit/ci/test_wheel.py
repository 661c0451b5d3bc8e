import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from nox_tiers.ci.wheel import start_wheel
from nox_tiers.config.schema.binary import Binary
from nox_tiers.system.errors import TiersError

SCRIPT = "[console_scripts]\ntool = tool:main\n"
REFUSES = "def main(): raise SystemExit(2)"


def installed(folder, code, entry_points):
    info = "tool-1.dist-info"
    files = {
        "tool.py": code,
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": entry_points,
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    wheel = folder / "tool-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    clean = folder / "clean"
    uv = [find_uv_bin(), "-q", "--no-cache", "--offline"]
    subprocess.run([*uv, "venv", "-p", sys.executable, clean], check=True)
    subprocess.run([*uv, "pip", "install", "-p", clean, wheel], check=True)
    return clean, wheel


@pytest.mark.parametrize("entry_points", [SCRIPT, ""], ids=["script", "library"])
def test_a_dependency_that_the_wheel_does_not_name_fails_it(tmp_path, entry_points):
    with pytest.raises(TiersError, match="No module named 'msgspec'"):
        start_wheel(*installed(tmp_path, "import msgspec", entry_points), None)


def test_a_script_may_refuse_help_but_not_its_own_start_args(tmp_path):
    clean, wheel = installed(tmp_path, REFUSES, SCRIPT)
    start_wheel(clean, wheel, None)
    with pytest.raises(TiersError, match="does not start"):
        start_wheel(clean, wheel, Binary(name="tool", start_args=["version"]))
