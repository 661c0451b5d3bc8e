"""The tests of a stored run, from `results.json` or else from its JUnit."""

import msgspec

from nox_tiers.history.stored import Run
from nox_tiers.runners.junit import read_junit
from nox_tiers.runners.outcome import Results
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.records import read_record


def recorded(run: Run) -> Results | None:
    """What the runner recorded. A `results.json` that a tier's command wrote is not that."""
    with ignoring(UsageError):
        results = read_record(run.folder / "results.json", Results)
        if results.results or results.selection:
            return results
    return None


def damage(run: Run) -> str | None:
    """Why its `results.json` is passed over, if it has one that cannot be read."""
    file = run.folder / "results.json"
    try:
        if file.exists():
            read_record(file, Results)
    except UsageError as error:
        reason = str(error).partition("\n")[0].removeprefix(str(file.parent))
        return f"{run}: {reason[1:]}. Only its JUnit is used."
    return None


def tests_of(run: Run) -> Results:
    results = recorded(run)
    if not results:
        return Results(results=read_junit([run.folder / "junit.xml"]).results)
    if all(result.attempts for result in results.failures):
        return results
    # The first release kept the text of a failure only in its JUnit.
    junit = read_junit([run.folder / "junit.xml"])
    attempts = {result.test: result.attempts for result in junit.results}
    filled = [
        msgspec.structs.replace(result, attempts=attempts.get(_junit_name(result.test), []))
        for result in results.results
    ]
    return msgspec.structs.replace(results, results=filled)


def never_finished(results: Results) -> list[str]:
    """Those that were still running, and then those that never began."""
    finished = {result.test for result in results.results}
    tests = dict.fromkeys([*results.running, *results.assigned])
    return [test for test in tests if test not in finished]


def _junit_name(test: str) -> str:
    """`a/b.py::C::test[x/y]` is `a.b.C.test[x/y]` in pytest's JUnit."""
    path, bracket, parameters = test.partition("[")
    file, *names = path.split("::")
    return ".".join([file.removesuffix(".py").replace("/", "."), *names]) + bracket + parameters
