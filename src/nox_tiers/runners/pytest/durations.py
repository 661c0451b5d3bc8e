"""Test times: the committed file that balances shards, and the local one that orders tests."""

import json
from pathlib import Path

import msgspec

from nox_tiers.plan import Plan
from nox_tiers.runners.outcome import Results
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import write_atomically
from nox_tiers.system.masking import Masker

Durations = dict[str, float]


def committed(plan: Plan) -> Durations:
    name = plan.settings.durations
    if not name or not (plan.root / name).is_file():
        return {}
    try:
        return msgspec.json.decode((plan.root / name).read_text("utf-8-sig"), type=Durations)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{name} is not a JSON object of test ids and seconds: {error}.",
            "Remove it, and write it again with --save-durations.",
        ) from None


def local(scratch: Path) -> Durations:
    with ignoring(OSError, msgspec.DecodeError):
        return msgspec.json.decode((scratch / "timings.json").read_bytes(), type=Durations)
    return {}


def record(plan: Plan, scratch: Path, results: Results, masker: Masker) -> None:
    measured = {result.test: result.seconds for result in results.results if "::" in result.test}
    if masker.finds_any("\n".join(measured).encode()):  # a secret can be a test's parameter
        measured = {masker.text(test): seconds for test, seconds in measured.items()}
    write_atomically(scratch / "timings.json", msgspec.json.encode(local(scratch) | measured))
    if plan.options.save_durations and plan.settings.durations:
        text = json.dumps(committed(plan) | measured, indent=2, sort_keys=True)
        write_atomically(plan.root / plan.settings.durations, f"{text}\n".encode())
