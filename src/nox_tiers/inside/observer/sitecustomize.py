"""Starts the observer in a build backend, whose environment is not ours. The log lies beside it."""

import os

if __name__ == "sitecustomize":
    import nox_tiers_observer as observer  # type: ignore[import-not-found, import-untyped, unused-ignore]

    observer.start(os.path.join(os.path.dirname(__file__), "log"))
    if observer.log:
        # A backend starts in its project's folder. A Python that it starts may run anywhere.
        observer.log.note("builds", os.environ.setdefault("TIERS_BUILT_FOLDER", os.getcwd()))
