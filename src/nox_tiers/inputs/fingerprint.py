"""All that a run depends on apart from the project's files, as digests with names."""

import msgspec

from nox_tiers.system.files import digest_of

BINARY = "the binary"


class Fingerprint(msgspec.Struct, frozen=True):
    digests: dict[str, str] = {}
    """Each name fits the sentence "... changed"."""

    @classmethod
    def of(cls, topics: dict[str, object]) -> "Fingerprint":
        return cls({name: digest_of(value) for name, value in topics.items()})

    @property
    def key(self) -> str:
        return digest_of(self.digests)

    def changed_since(self, earlier: "Fingerprint") -> list[str]:
        return [name for name in self.digests if earlier.digests.get(name) != self.digests[name]]
