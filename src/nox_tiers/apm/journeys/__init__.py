"""What a user of APM does, written once for local stand-ins and for the live services.

Run them with `pytest --noconftest -p nox_tiers.apm.plugin --pyargs nox_tiers.apm.journeys`.
Without `--noconftest`, pytest loads the project's tests/conftest.py, and what that imports.
"""

import pytest

pytest.register_assert_rewrite("nox_tiers.apm.journeys.steps")
