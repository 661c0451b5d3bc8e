"""The user's npm settings: where packages come from, and how to reach that place."""

import base64
import os
import re
from pathlib import Path

import requests

from nox_tiers.provision.runtimes.download import Source

PUBLIC_REGISTRY = "https://registry.npmjs.org/"
_VARIABLE = r"\$\{(\w+)\??\}"


class Npmrc:
    """What `npm install --global` would read: `npm_config_*`, then the user's .npmrc."""

    def __init__(self) -> None:
        variables = {
            name[len("npm_config_") :].lower().replace("_", "-"): value
            for name, value in sorted(os.environ.items())
            if name.lower().startswith("npm_config_") and value
        }
        file = Path(os.path.expanduser(variables.get("userconfig", "~/.npmrc")))  # noqa: PTH111
        text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
        self.variables: list[str] = re.findall(_VARIABLE, text)
        self._settings = _settings_in(text) | variables

    def registry(self, package: str) -> str:
        scoped = self._settings.get(f"{package.partition('/')[0]}:registry")
        return (scoped or self._settings.get("registry") or PUBLIC_REGISTRY).rstrip("/") + "/"

    def source(self, url: str) -> Source:
        get = self._settings.get
        proxy = get("https-proxy") or get("proxy") or ""
        if proxy in ("false", "null"):
            proxy = ""
        if proxy and requests.utils.should_bypass_proxies(url, get("noproxy")):
            proxy = ""
        return Source(url, self._authorization(url), proxy, get("cafile", ""))

    def _authorization(self, url: str) -> str:
        """Credentials are kept under `//host/path/`, and go to no other address."""
        get = self._settings.get
        place = url.partition(":")[2]
        while (place := place.rpartition("/")[0]).startswith("//"):
            for prefix in (f"{place}/:", f"{place}:"):
                if token := get(f"{prefix}_authToken"):
                    return f"Bearer {token}"
                if pair := get(f"{prefix}_auth"):
                    return f"Basic {pair}"
                user = get(f"{prefix}username")
                password = get(f"{prefix}_password")
                if user and password:
                    login = f"{user}:".encode() + base64.b64decode(f"{password}==")
                    return f"Basic {base64.b64encode(login).decode()}"
        return ""


def _settings_in(text: str) -> dict[str, str]:
    text = re.sub(_VARIABLE, lambda match: os.environ.get(match[1], ""), text)
    line = r"""^[ \t]*([^#;=\s]+)[ \t]*=[ \t]*(?:"(.*)"|'(.*)'|([^#;\n]*))"""
    return {key: "".join(value).strip() for key, *value in re.findall(line, text, re.MULTILINE)}
