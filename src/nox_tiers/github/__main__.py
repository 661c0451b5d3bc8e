"""Serve GitHub in a sandbox: `__main__.py PORT PREPARED NOTES`, started with no site-packages."""

import json
import socket
import sys
from pathlib import Path


def main() -> None:
    port, prepared, notes = sys.argv[1:]
    # Listening first lets the tier start while we import. Early requests wait in the queue.
    listener = socket.create_server(("127.0.0.1", int(port)), backlog=socket.SOMAXCONN)
    # The sandbox has another home and other variables, so Python cannot find our libraries itself.
    sys.path += json.loads(Path(prepared, "libraries.json").read_bytes())
    from nox_tiers.github.server import serve

    serve(listener, Path(prepared), Path(notes))


if __name__ == "__main__":
    main()
