"""Running apm in a scenario."""

from pathlib import Path
from typing import Any

from nox_tiers.apm.lock import LockState
from nox_tiers.apm.preconditions import RUNTIMES
from nox_tiers.testing import Result, Scenario


class Apm:
    """`apm("install")` runs it in the work folder. Options are those of `Scenario.run`."""

    def __init__(self, scenario: Scenario, binary: Path) -> None:
        self.scenario = scenario
        self.binary = binary
        scenario.env["APM_E2E_TESTS"] = "1"  # turns off the check for a newer release
        scenario.env["COLUMNS"] = "200"  # or tables cut names short
        # Outside a tier no seed fills the scenario's home, and the runtimes are the caller's.
        scenario.prepend_path(Path.home() / RUNTIMES)
        scenario.prepend_path(scenario.home / RUNTIMES)

    def __call__(self, *args: str | Path, **options: Any) -> Result:
        __tracebackhide__ = True
        result = self.scenario.run(self.binary, *args, **options)
        if result.shows("No module named"):  # apm turns many errors into warnings, and exits 0
            result.fail("This apm lacks one of its modules.")
        return result

    def assert_refused(self, *args: str | Path, message: str, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.scenario.assert_refused(self.binary, *args, message=message, **options)

    def lock(self, project: str | Path = ".") -> LockState:
        __tracebackhide__ = True
        return LockState(self.scenario.work / project)
