"""pip's index settings, from its variables and its config files, in the words of uv."""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from nox_tiers.config.load import read_toml
from nox_tiers.provision.python.project import path_in
from nox_tiers.system.errors import UsageError
from nox_tiers.system.platforms import WINDOWS

_UV_DEFAULTS = {"UV_INDEX_URL", "UV_DEFAULT_INDEX"}
_UV_INDEXES = {*_UV_DEFAULTS, "UV_INDEX", "UV_EXTRA_INDEX_URL"}
_UV_KEYS = {"index-url", "extra-index-url", "no-index"}


def translated(given: Mapping[str, str], project: Mapping[str, Any]) -> dict[str, str]:
    """Variables to add to uv's `given` ones. `project` holds the project's own uv settings.

    Whoever has told uv of an index has made a choice for it, so pip.conf is then left unread.
    """
    in_files = any(map(_names_index, [project, *_uv_configs()]))
    has_index = in_files or bool(_UV_INDEXES & given.keys())
    pip = {} if has_index else _from_files()
    for name, value in {**os.environ, **given}.items():
        if name.startswith("PIP_") and value:
            pip[_key(name.removeprefix("PIP_"))] = value

    extra = _places(pip.get("extra-index-url", ""))
    links = _places(pip.get("find-links", ""))
    found = {
        "UV_EXTRA_INDEX_URL": " ".join(extra),
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "SSL_CERT_FILE": pip.get("cert"),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "HTTP_PROXY": pip.get("proxy"),
        "HTTPS_PROXY": pip.get("proxy"),
    }
    if not _UV_DEFAULTS & given.keys():
        found["UV_DEFAULT_INDEX"] = pip.get("index-url")
    if (extra or links) and not has_index:
        # pip takes the best version of all its sources, and uv the first source with any.
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if configparser.ConfigParser.BOOLEAN_STATES.get(pip.get("no-index", "").lower()):
        found["UV_NO_INDEX"] = "1"
    taken = {name.upper() for name in given}
    return {name: value for name, value in found.items() if value and name not in taken}


def _from_files() -> dict[str, str]:
    """The places and their order are those of pip's manual, under "Configuration"."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return {}
    folders = platformdirs.site_config_dir("pip", False, multipath=True).split(os.pathsep)
    if sys.platform == "linux":
        folders.append("/etc")
    if not Path(chosen).is_file():
        folders.append(str(Path.home() / ("pip" if WINDOWS else ".pip")))
        if sys.platform == "darwin":
            folders.append(str(Path.home() / ".config" / "pip"))
        folders.append(platformdirs.user_config_dir("pip", False, roaming=True))
    files = [Path(folder, "pip.ini" if WINDOWS else "pip.conf") for folder in folders]
    parser = configparser.RawConfigParser()
    try:
        parser.read([*files, chosen], encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        # The error's own text quotes the line, which may hold a password.
        where = getattr(error, "source", "One of pip's config files")
        raise UsageError(f"{where} cannot be read.", "`pip config list` shows why.") from None
    settings = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings.update({_key(key): value for key, value in parser.items(section)})
    return settings


def _key(name: str) -> str:
    return name.lower().replace("_", "-")


def _places(value: str) -> list[str]:
    """pip passes over a folder that is missing, where uv would stop."""
    places = [os.path.expanduser(place) for place in value.split()]  # noqa: PTH111 - or a URL
    return [place for place in places if place.startswith("http") or Path(path_in(place)).exists()]


def _uv_configs() -> list[dict[str, Any]]:
    if WINDOWS:
        folders = [os.environ.get("APPDATA", ""), os.environ.get("PROGRAMDATA", "")]
    else:
        folders = [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config"), "/etc"]
    files = [Path(folder, "uv", "uv.toml") for folder in folders]
    files.append(Path(os.environ.get("UV_CONFIG_FILE", "")))
    return [read_toml(file) for file in files if file.is_file()]


def _names_index(settings: Mapping[str, Any]) -> bool:
    """An explicit index serves only the packages that name it."""
    general = any(not index.get("explicit") for index in settings.get("index", []))
    return general or bool(_UV_KEYS & {*settings, *settings.get("pip", {})})
