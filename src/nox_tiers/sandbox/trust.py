"""Making one tier, and nothing else, trust its run's certificate authority.

Variables name a bundle that holds it. For a child that has lost them, copies with the certificate
added are mounted over the system's bundles and over certifi's.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.system.console import ignoring
from nox_tiers.system.network import CA_VARIABLES

if TYPE_CHECKING:
    from nox_tiers.network.authority import Authority

_SYSTEM_FOLDER = Path("/etc/ssl/certs")
# The places that Go searches: https://go.dev/src/crypto/x509/root_linux.go
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def serves_hosts(plan: Plan) -> bool:
    return any(service.hosts for service in plan.services.values())


def trust_variables(folder: Path) -> dict[str, str]:
    variables = dict.fromkeys(CA_VARIABLES, str(folder / "bundle.pem"))
    # Node adds this file to its own roots, and parses it at every start.
    return variables | {"NODE_EXTRA_CA_CERTS": str(folder / "extra.pem")}


def write_bundles(authority: "Authority", folder: Path, declared: Mapping[str, str]) -> None:
    """What the tier's `declared` variables would have trusted stays trusted."""
    import certifi

    folder.mkdir(exist_ok=True)
    named = dict.fromkeys(declared[name] for name in CA_VARIABLES if name in declared)
    system = [path for path in _SYSTEM_BUNDLES if Path(path).is_file()]
    roots = [*named, system[0] if system else certifi.where()]
    (folder / "bundle.pem").write_bytes(_joined(roots) + authority.certificate)
    extra = _joined([declared.get("NODE_EXTRA_CA_CERTS", os.devnull)])
    (folder / "extra.pem").write_bytes(extra + authority.certificate)


def write_covers(authority: "Authority", folder: Path, prepared: Prepared) -> dict[str, str]:
    """Returns the copy to mount over each path, in the order of mounting."""
    covers = {}
    if _SYSTEM_FOLDER.is_dir():  # OpenSSL may have no bundle, and look only here
        copy = folder / "certs"
        with ignoring(shutil.Error):  # what we cannot read, the tier cannot either
            shutil.copytree(_SYSTEM_FOLDER, copy, symlinks=True)
        copy.chmod(0o755)
        (copy / authority.hashed_name()).write_bytes(authority.certificate)
        covers[str(_SYSTEM_FOLDER.resolve())] = str(copy)
    for bundle in _bundles(prepared):
        real = os.path.realpath(bundle)
        if real not in covers and os.access(real, os.R_OK):
            copy = folder / f"{len(covers)}.pem"
            copy.write_bytes(_joined([real]) + authority.certificate)
            covers[real] = str(copy)
    return covers


def _bundles(prepared: Prepared) -> Iterator[str | Path]:
    import certifi

    yield from _SYSTEM_BUNDLES
    yield certifi.where()
    if environment := prepared.environment:
        yield from environment.path.glob("lib/*/site-packages/certifi/cacert.pem")
        yield environment.python.resolve().parent.parent / "ssl" / "cacert.pem"  # conda's
    if prepared.binary:  # PyInstaller puts data beside the program, or one folder below
        folder = Path(prepared.binary.path).resolve().parent
        yield folder / "certifi" / "cacert.pem"
        yield from folder.glob("*/certifi/cacert.pem")


def _joined(files: list[str]) -> bytes:
    content = b""
    for file in files:
        with ignoring(OSError):
            content += Path(file).read_bytes() + b"\n"
    return content
