"""Which refused hosts a failure followed from.

That a test tried a host proves little: many programs look for updates, and carry on without. So
the failure's own error must point at the network, or at a program that failed after the refusal.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.network.rules import is_this_machine, normal, pattern_for
from nox_tiers.runners.outcome import Span
from nox_tiers.sandbox.enter import Sandbox

# What the C library, Python, curl, Node and Go say when the sandbox refuses them.
_NETWORK_ERROR = re.compile(
    r"name or service not known|name resolution|nodename nor servname|getaddrinfo|gaierror"
    r"|resolve host|no such host|ENOTFOUND|EAI_AGAIN|dns error|network is (unreachable|denied)"
    r"|ENETUNREACH|(failed to|could ?n.t) connect|connect(ion)? ?error|URLError|proxy|fetch failed",
    re.IGNORECASE,
)
_UNREACHED_ADDRESS = re.compile(r"(?:connect to|dial tcp|ENETUNREACH) (\d+\.\d+\.\d+\.\d+)")
_CLOSED_PORT = re.compile(r"refused|failed to connect", re.IGNORECASE)
_EXIT_STATUS = re.compile(r"returncode|exit.?(code|status)", re.IGNORECASE)
_TIME_OUT = re.compile(r"timed out|timeout\s*(expired|error|>)", re.IGNORECASE)


class Failure(NamedTuple):
    who: str
    errors: str
    text: str
    """Its errors, and what it printed."""
    facts: list[Fact]
    spans: Sequence[Span] = ()
    timed_out: bool = False
    is_command: bool = False
    """A whole command failed, and no single test."""

    def ran_at(self, time: float) -> bool:
        return self.is_command or any(span.began <= time <= span.ended for span in self.spans)


def hosts_behind(
    failures: Sequence[Failure], box: Sandbox, facts: Sequence[Fact]
) -> dict[str, list[str]]:
    """For each failure, the entries that `network` lacks."""
    found: dict[str, list[str]] = {failure.who: [] for failure in failures}
    if not box.gateway or box.gateway.rules.allows_all:
        return found
    rules = box.gateway.rules
    refusals = {host: list(times) for host, times in box.gateway.refusals.items()}
    for fact in facts:
        if fact.kind is Kind.HOST:
            host = normal(fact.subject)
            if not is_this_machine(host) and not rules.ports_of(host):
                refusals.setdefault(pattern_for(host, None), []).append(fact.time)
    seen_in_python = {normal(fact.subject) for fact in facts if fact.kind is Kind.HOST}

    for host, times in refusals.items():
        # A test that passed has done without it.
        is_needed = all(any(each.ran_at(time) for each in failures) for time in times)
        for failure in failures:
            if host in seen_in_python:
                tried = any(normal(fact.subject) == host for fact in failure.facts)
            else:  # by the time alone, it may have been another worker's test
                tried = any(map(failure.ran_at, times))
                tried = tried and (box.plan.workers == 1 or _names(failure.text, host))
            if _followed(failure, host, tried=tried, is_needed=is_needed):
                found[failure.who].append(_with_port(host, failure.text))
    for failure in failures:
        named = [host for host in found[failure.who] if _names(failure.errors, host)]
        found[failure.who] = named or found[failure.who]
        # The kernel refuses another port or a bare address, and the gateway never knows.
        for address in _UNREACHED_ADDRESS.findall(failure.errors):
            entry = _with_port(address, failure.errors)
            is_refused = not is_this_machine(address) and not rules.ports_of(address)
            if is_refused and entry not in found[failure.who]:
                found[failure.who].append(entry)
        for host in rules.hosts:
            port = _port_in(failure.errors, host)
            if port and not rules.permits(host, port) and _CLOSED_PORT.search(failure.errors):
                found[failure.who].append(pattern_for(host, port))
    return found


def _followed(failure: Failure, host: str, *, tried: bool, is_needed: bool) -> bool:
    if failure.timed_out:
        return False
    is_named = _names(failure.errors, host)
    if _NETWORK_ERROR.search(failure.errors):
        return is_named or tried
    if not tried or _TIME_OUT.search(failure.errors):
        return False
    if is_named:
        return True
    if failure.is_command:  # and it gave no other reason
        return len(failure.errors.strip().splitlines()) <= 1
    if _EXIT_STATUS.search(failure.errors):
        return is_needed
    return is_needed and _names(failure.text, host) and _was_a_child(failure, host)


def _was_a_child(failure: Failure, host: str) -> bool:
    """In the test's own process, an error that mattered would be in the traceback."""
    own = {span.pid for span in failure.spans}
    return not any(normal(f.subject) == host and f.pids[0] in own for f in failure.facts)


def _names(text: str, host: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(host)}(?!\.?[\w-])", text, re.IGNORECASE))


def _with_port(host: str, text: str) -> str:
    """A name is refused before any port is known."""
    return host if ":" in host else pattern_for(host, _port_in(text, host))


def _port_in(text: str, host: str) -> int | None:
    match = re.search(rf"(?<![\w.-]){re.escape(host)}(?::|', port=| port )(\d{{1,5}})\b", text)
    return int(match[1]) if match else None
