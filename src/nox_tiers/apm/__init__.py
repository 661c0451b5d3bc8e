"""APM's profile, fixtures and journeys.

`nox -l` loads this module, so it imports nothing of the test kit.
"""

from pathlib import Path

PROFILE = Path(__file__).with_name("profile.toml")
