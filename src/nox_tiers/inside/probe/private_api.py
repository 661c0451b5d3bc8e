"""All that the probe takes from the private parts of pytest and its plugins.

A project's own versions of those win over ours, so any of these names may be gone. Each use says
why no public way will do, and what is lost without it. None decides that a test passed.
"""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

import pytest


def flags_by_destination(parser: pytest.Parser) -> dict[str, str]:
    """How the user writes each option, such as `-k` for `keyword`. pytest cannot list its options.

    Without it, a note gives pytest's own word for the option that made a run partial."""
    flags = {}
    with contextlib.suppress(AttributeError, TypeError):
        for group in [*parser._groups, parser._anonymous]:
            for option in group.options:
                if option.names():
                    flags[option.dest] = option.names()[0]
    return flags


def markers_match(expression: str, names: Sequence[str]) -> bool | None:
    """Whether `-m EXPRESSION` takes a test with these markers. pytest only answers for its own -m.

    Without it, an empty run is red with no hint about the markers that emptied it."""
    try:
        from _pytest.mark.expression import Expression

        matcher: Any = lambda name, **_: name in names  # noqa: E731
        return bool(Expression.compile(expression).evaluate(matcher))
    except Exception:  # also for another tier's expression that is not valid
        return None


def keywords_restorer(item: Any) -> Callable[[], None]:
    """A function that puts back the test's present keywords, of which pytest can delete none.

    Without it, a keyword that a hook adds for one tier of `tiers check` stays for the next."""
    markers = getattr(item.keywords, "_markers", None)
    if not isinstance(markers, dict):
        return lambda: None
    saved = dict(markers)

    def restore() -> None:
        markers.clear()
        markers.update(saved)

    return restore


def coverage_of(config: pytest.Config) -> Any:
    """pytest-cov's `Coverage`, which has the project's settings. It offers that only to tests.

    Without it, no coverage is recorded, and a tier with `min-coverage` fails and says so."""
    controller = getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)
    return getattr(controller, "cov", None)


def process_of(gateway: Any) -> subprocess.Popen[bytes] | None:
    """An xdist worker's process. xdist drops its exit code, and execnet keeps it in `_io.popen`.

    It is found by its type, so those two names do not matter. A remote worker has none."""
    for part in vars(gateway).values():
        for value in getattr(part, "__dict__", {}).values():
            if isinstance(value, subprocess.Popen):
                return value
    return None


def ignore_sends_to_the_dead(node: Any) -> None:
    """xdist may write to a worker before it hears of its death, and would then abort the run. The
    news follows, and the scheduler shares that work out again.

    Without it, a crash may end the run early. The tests that never ran make it red."""
    send = getattr(node, "sendcommand", None)
    if send is None:
        return

    def send_unless_dead(*arguments: object, **options: object) -> None:
        with contextlib.suppress(OSError):
            send(*arguments, **options)

    node.sendcommand = send_unless_dead


def scheduler_that_survives_crashes(config: pytest.Config, log: Any) -> Any:
    """xdist's schedulers by scope hand a crashed test to the next worker, and can then hang.

    Without it, xdist uses its own, and a run with a crash may be red only by its time limit."""
    from xdist import scheduler  # type: ignore[import-untyped]

    name = {
        "loadgroup": "LoadGroupScheduling",
        "loadscope": "LoadScopeScheduling",
        "loadfile": "LoadFileScheduling",
    }.get(config.option.dist, "")
    theirs = getattr(scheduler, name, None)
    if theirs is None or not hasattr(theirs, "_reschedule"):
        return None
    ours = type(name, (_SurvivesCrashes, theirs), {})(config, log)
    needed = ("_pending_of", "assigned_work", "registered_collections")
    return ours if all(hasattr(ours, attribute) for attribute in needed) else None


class _SurvivesCrashes:
    assigned_work: dict[Any, dict[str, dict[str, bool]]]
    registered_collections: dict[Any, Any]
    _pending_of: Callable[[Any], int]

    def remove_node(self, node: Any) -> str | None:
        workload = self.assigned_work[node]
        crashed = None
        for scope, tests in list(workload.items()):
            if crashed is None:
                crashed = next((test for test, done in tests.items() if not done), None)
                if crashed:
                    tests[crashed] = True
            if all(tests.values()):
                del workload[scope]
        super().remove_node(node)  # type: ignore[misc]
        return crashed

    def _reschedule(self, node: Any) -> None:
        if node not in self.registered_collections:  # a replacement that is still collecting
            return
        super()._reschedule(node)  # type: ignore[misc]
        # A worker starts a test only once it knows the next one, or that there is none.
        while not node.shutting_down and self._pending_of(self.assigned_work[node]) < 2:
            super()._reschedule(node)  # type: ignore[misc]
