pytest_plugins = ["nox_tiers.testing"]
