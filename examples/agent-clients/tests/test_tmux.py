import os
import time

import pytest

from nox_tiers.model import Reply


@pytest.fixture
def socket(scenario):
    """A tmux server of this test's own, whose panes stay readable after their command ends."""
    path = scenario.temp / "tmux"
    (scenario.home / ".tmux.conf").write_text("set -g remain-on-exit on\n")
    yield path
    scenario.run("tmux", "-S", path, "kill-server", check=False)


def test_a_detached_errand_answers_in_its_pane(errand, scenario, socket, tier_model):
    def tmux(*arguments):
        return scenario.run("tmux", "-S", socket, *arguments, "-t", os.environ["CLIENT"])

    tier_model.script(Reply("The Mekong", when="Name a river"))

    errand("Name a river", "--tmux", socket)
    while tmux("list-panes", "-F", "#{pane_dead}").stdout.strip() != "1":
        time.sleep(0.2)  # the tier's time limit ends a wait that never would

    tmux("capture-pane", "-p", "-S", "-").expect("The Mekong")
    assert scenario.read("answer.txt") == "The Mekong"
