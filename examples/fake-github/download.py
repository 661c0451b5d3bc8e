"""Save the assets of a repository's latest release: `download.py OWNER/NAME`."""

import json
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen


def get(url, attempts=3):
    for _ in range(attempts):
        try:
            with urlopen(url, timeout=30) as answer:
                return answer.read()
        except (OSError, HTTPException) as error:
            problem = error
    sys.exit(f"download: {url}: {problem}")


if __name__ == "__main__":
    release = json.loads(get(f"https://api.github.com/repos/{sys.argv[1]}/releases/latest"))
    for asset in release["assets"]:
        Path(asset["name"]).write_bytes(get(asset["browser_download_url"]))
    print("Downloaded", release["tag_name"])
