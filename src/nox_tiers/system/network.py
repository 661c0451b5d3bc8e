"""The caller's proxy, CA and index settings: what it takes to reach the network as they do."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from nox_tiers.system.platforms import WINDOWS

CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_TRUST = {*CA_VARIABLES, "SSL_CERT_DIR", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NPM_CONFIG_CAFILE"}
_SETTINGS = {
    *_TRUST,
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "UV_INSECURE_HOST"),
    *("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
    *("NPM_CONFIG_REGISTRY", "GOPROXY", "GOSUMDB", "GONOSUMDB"),
}

_CREDENTIAL = re.compile(r"://(?:[^/@:\s]*:([^/@\s]+)|([^/@:\s]{8,}):?)@")


def proxy_variables(url: str, *exempt: str) -> dict[str, str]:
    """Send every program that honours them to this proxy, except for loopback and `exempt`."""
    variables = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), url)
    variables["NO_PROXY"] = ",".join(["localhost", "127.0.0.1", "::1", *exempt])
    if WINDOWS:
        return variables
    return variables | {name.lower(): value for name, value in variables.items()}


DEAD_PROXY = proxy_variables("http://127.0.0.1:9")


def trust_settings(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.upper() in _TRUST and value}


def network_settings(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.upper() in _SETTINGS and value}


def passwords_in(variables: Mapping[str, str]) -> dict[str, str]:
    """The credentials inside the settings' URLs, which are masked like any secret."""
    return {
        f"{name} password {index}": unquote(password or token)
        for name, value in network_settings(variables).items()
        for index, (password, token) in enumerate(_CREDENTIAL.findall(value))
    }
