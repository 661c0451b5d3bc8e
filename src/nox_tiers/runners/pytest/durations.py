"""The committed file of test times, which balances shards."""

import json

import msgspec

from nox_tiers.plan import Plan
from nox_tiers.runners.outcome import Results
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


def save(plan: Plan, results: Results, masker: Masker) -> None:
    if plan.options.save_durations and plan.settings.durations:
        text = json.dumps(committed(plan) | measured(results, masker), indent=2, sort_keys=True)
        write_atomically(plan.root / plan.settings.durations, f"{text}\n".encode())


def measured(results: Results, masker: Masker) -> Durations:
    seconds = {result.test: result.seconds for result in results.results if "::" in result.test}
    if masker.finds_any("\n".join(seconds).encode()):  # a secret can be a test's parameter
        return {masker.text(test): taken for test, taken in seconds.items()}
    return seconds
