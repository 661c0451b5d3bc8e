"""The certificate authority of one run. Its key exists only in the memory of nox-tiers."""

import hashlib
import os
import ssl

import trustme
from cryptography import x509


class Authority:
    def __init__(self) -> None:
        # In lower case, the subject is already in the canonical form that OpenSSL hashes.
        self._ca = trustme.CA(
            path_length=0,
            organization_name="nox-tiers",
            organization_unit_name=f"run {os.urandom(6).hex()}",
        )
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.certificate = self._ca.cert_pem.bytes()

    def hashed_name(self) -> str:
        """The name under which OpenSSL looks for the certificate in a folder."""
        subject = x509.load_pem_x509_certificate(self.certificate).subject.public_bytes()
        digest = hashlib.sha1(subject[2:], usedforsecurity=False).digest()  # less the DER header
        return f"{int.from_bytes(digest[:4], 'little'):08x}.0"

    def context_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._ca.issue_cert(host).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]
