"""The caller's own package registries, which `registry:npm` and `registry:pypi` stand for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from nox_tiers.network.rules import pattern_of

_PYPI = "https://pypi.org/simple"
_PYPI_FILES = "files.pythonhosted.org"


class Allowed(NamedTuple):
    patterns: list[str]
    variables: dict[str, str]
    """They point installers at the registries, since a private home holds no .npmrc or pip.conf."""


def expand_registries(patterns: Sequence[str], root: Path) -> Allowed:
    urls = []
    variables = {}
    if "registry:npm" in patterns:
        from nox_tiers.provision.runtimes.npmrc import Npmrc  # late: it imports requests

        registry = _without_login(Npmrc().registry(""))
        urls.append(registry)
        variables["NPM_CONFIG_REGISTRY"] = registry
    if "registry:pypi" in patterns:
        index, *extra = map(_without_login, _python_indexes(root))
        urls += [index, *extra]
        variables["PIP_INDEX_URL"] = variables["UV_DEFAULT_INDEX"] = index
        if extra:
            variables["PIP_EXTRA_INDEX_URL"] = variables["UV_EXTRA_INDEX_URL"] = " ".join(extra)

    expanded = [pattern for pattern in patterns if not pattern.startswith("registry:")]
    expanded += filter(None, map(pattern_of, urls))  # an index may be a folder
    if pattern_of(_PYPI) in map(pattern_of, urls):
        expanded.append(_PYPI_FILES)
    return Allowed(expanded, variables)


def _python_indexes(root: Path) -> list[str]:
    """The default index, and then the others."""
    from nox_tiers.provision.python.uv import own_uv

    settings = own_uv(root).variables
    default = settings.get("UV_DEFAULT_INDEX") or settings.get("UV_INDEX_URL") or _PYPI
    others = f"{settings.get('UV_INDEX', '')} {settings.get('UV_EXTRA_INDEX_URL', '')}".split()
    urls = []
    for index in (default, *others):
        name, _, url = index.partition("=")  # uv takes NAME=URL too
        urls.append(index if "/" in name else url)
    return urls


def _without_login(url: str) -> str:
    """A tier gets only the secrets that it declares."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
