try:
    import nox_tiers
except ModuleNotFoundError:  # a plain nox: hand over to one that has nox-tiers
    import runpy

    runpy.run_path("scripts/nox")

nox_tiers.register()
