"""Setting up a tier's allow-list and served hosts: their rules, their trust and their gateway."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterator, Mapping, Sequence

from nox_tiers.config.project import MODEL_URL
from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.network.gateway import Gateway, Hosts
from nox_tiers.network.registries import expand_registries
from nox_tiers.network.rules import (
    Rules,
    is_address,
    is_this_machine,
    normal,
    pattern_for,
    pattern_of,
)
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.isolation import Isolated, Isolation
from nox_tiers.sandbox.jail import Layout, NamespaceJail
from nox_tiers.sandbox.trust import write_bundles, write_covers
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system.console import ignoring

_MODEL_URLS = (MODEL_URL, "TIERS_MODEL_OPENAI_URL")


class TierHosts:
    def __init__(
        self, plan: Plan, folders: Folders, ports: Mapping[str, str], variables: Mapping[str, str]
    ) -> None:
        served: dict[str, int] = {}
        for name, service in plan.services.items():
            served |= dict.fromkeys(service.hosts, int(ports[name]))
        allowed = expand_registries(plan.allowed_hosts, plan.root).patterns
        for name in _MODEL_URLS:  # a secret may hold the address, so no config could list it
            if plan.allowed_hosts and name in plan.variables:
                with ignoring(ValueError):
                    allowed += filter(None, [pattern_of(variables[name])])
        self._rules = Rules(allowed, served, allow_all=plan.network_open)
        self._is_open = plan.network_open
        self._folder = folders.trust
        self._authority = None
        if served:
            from nox_tiers.network.authority import Authority  # late: slow to import

            self._authority = Authority()
            write_bundles(self._authority, self._folder, variables)

    def added_to(self, layout: Layout, prepared: Prepared) -> Layout:
        addresses = []
        for host in self._rules.hosts:
            if is_address(host) and not ipaddress.ip_address(host).is_loopback:
                addresses.append(host)
        covers = write_covers(self._authority, self._folder, prepared) if self._authority else {}
        return layout._replace(
            addresses=addresses, keep_aliases=not self._rules.hosts, covers=list(covers.items())
        )

    def warnings(self) -> list[str]:
        if not (self._is_open and self._rules.served):
            return []
        return [
            'with `network = "allow"`, only proxy variables lead to the served hosts, which is '
            "weaker: a program that ignores them reaches the real ones. List the hosts in `network`"
        ]

    @contextlib.contextmanager
    def gateway(self, isolated: Isolated) -> Iterator[Gateway | None]:
        """An open network with no served host needs none."""
        jail = isolated.jail
        if isolated.kind is Isolation.NAMESPACE and isinstance(jail, NamespaceJail):
            gateway = Gateway(self._rules, self._authority, jail.make_socket)
            with contextlib.closing(gateway):
                gateway.start_in_namespace()
                yield gateway
        elif isolated.kind is Isolation.GUARD or self._rules.served:
            gateway = Gateway(self._rules, self._authority, socket.socket)
            with contextlib.closing(gateway):
                gateway.start_as_proxy()
                yield gateway
        else:
            yield None


def hosts_of(gateway: Gateway | None, facts: Sequence[Fact]) -> Hosts:
    """The gateway's record, and what only Python's processes tell: it never sees a bare address."""
    reached = set(gateway.reached) if gateway else set()
    refused = set(gateway.refusals) if gateway else set()
    looked_up: dict[tuple[int, ...], str] = {}
    for fact in facts:
        if fact.kind is not Kind.HOST:
            continue
        host = normal(fact.subject)
        if is_this_machine(host):
            looked_up.pop(fact.pids, None)
        elif gateway and not gateway.rules.allows_all:
            if not gateway.rules.ports_of(host):
                refused.add(pattern_for(host, None))
        elif is_address(host):  # on an open network, a connection follows its name's look-up
            reached.add(looked_up.get(fact.pids, host))
        else:
            looked_up[fact.pids] = host
    return Hosts(sorted(reached), sorted(refused))
