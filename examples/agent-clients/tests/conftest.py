import os
import sys
from pathlib import Path

import pytest

pytest_plugins = ["nox_tiers.testing"]


@pytest.fixture
def errand(scenario):
    """Runs errand.py with the client of this matrix row."""
    command = [sys.executable, Path(__file__).parents[1] / "errand.py", os.environ["CLIENT"]]
    return lambda *arguments: scenario.run(*command, *arguments, timeout=120)
