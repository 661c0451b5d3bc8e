"""The seed of the randomised tests. Each commit gets another, so new cases keep being tried."""

import os
import zlib
from pathlib import Path

from nox_tiers.system import git

_COMMIT = git.commit(Path(__file__).parent) or ""
SEED = int(os.environ.get("TIERS_TEST_SEED") or zlib.crc32(_COMMIT.encode()))
