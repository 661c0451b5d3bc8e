import pytest

from nox_tiers.config.load import from_raw
from nox_tiers.github import TOKEN


@pytest.fixture
def tiers(tmp_path):
    return from_raw(tmp_path, "tiers.toml", {"extends": "apm"}).config.tier


def test_the_live_remainder_holds_what_the_sealed_tier_leaves_out(tiers):
    options = [word.partition("=") for word in tiers["integration_sealed"].args]
    left_out = [value for name, _, value in options if name in ("--ignore", "--deselect")]

    assert left_out
    assert set(left_out) <= set(tiers["integration_network"].paths)


def test_a_pull_request_gets_no_network_and_only_the_made_up_token(tiers):
    for tier in tiers.values():
        if "pull_request" in tier.ci.triggers:
            assert (tier.network, tier.secrets, tier.optional_secrets) == ("deny", [], [])
    assert tiers["integration_sealed"].env["GITHUB_APM_PAT"] == TOKEN


def test_no_tier_may_reach_every_host(tiers):
    assert [name for name, tier in tiers.items() if tier.network == "allow"] == []
