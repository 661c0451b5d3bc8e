"""Serve the mock model, as `python -m nox_tiers.model` or as a script with no site-packages."""

import argparse
import importlib
import sys
from pathlib import Path
from types import ModuleType


def _import_server() -> ModuleType:
    name = __package__
    if not name:
        # Putting the parent folder on sys.path would let our modules shadow the standard library.
        name = "nox_tiers_model"
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(Path(__file__).parent)]
    return importlib.import_module(".server", name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox_tiers.model", description="Serve the mock model.")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    port = parser.parse_args().port
    try:
        _import_server().serve(port)
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
