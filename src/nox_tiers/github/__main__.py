"""Serve GitHub in a sandbox: `__main__.py PORT PREPARED NOTES`, started with no site-packages."""

import json
import sys
from pathlib import Path


def main() -> None:
    port, prepared, notes = sys.argv[1:]
    # The sandbox has another home and other variables, so Python cannot find our libraries itself.
    sys.path += json.loads(Path(prepared, "libraries.json").read_bytes())
    from nox_tiers.github.server import serve

    serve(int(port), Path(prepared), Path(notes))


if __name__ == "__main__":
    main()
