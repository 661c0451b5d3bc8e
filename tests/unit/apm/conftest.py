# Imported, because only a top-level conftest may name plugins.
from nox_tiers.testing.fixtures import scenario  # noqa: F401
