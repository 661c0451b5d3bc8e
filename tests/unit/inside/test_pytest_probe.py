import os
import random

import pytest
from support.project import linux_only

from nox_tiers.inside.probe.selection import split, weigh
from nox_tiers.system.platforms import usable_cores


@pytest.mark.parametrize("seed", range(5))
def test_shards_are_a_balanced_partition_in_any_order_of_collection(seed):
    dice = random.Random(seed)
    for _ in range(100):
        total = dice.randint(1, 8)
        units = {
            f"u{unit}": [f"t{unit}.{test}" for test in range(dice.randint(1, 4))]
            for unit in range(dice.randint(1, 60))
        }
        timed = [test for tests in units.values() for test in tests if dice.random() < 0.8]
        durations = {test: dice.expovariate(1) for test in timed}
        weights = weigh(units, durations)
        shards = split(weights, total)

        assert shards.keys() == units.keys()
        assert set(shards.values()) == set(range(1, min(total, len(units)) + 1))
        shuffled = dict(dice.sample(list(units.items()), len(units)))
        assert split(weigh(shuffled, durations), total) == shards
        loads = [sum(w for u, w in weights.items() if shards[u] == n + 1) for n in range(total)]
        assert max(loads) - min(loads) <= max(weights.values())


@linux_only
@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_auto_workers_respect_a_containers_limit(tmp_path, files, limit):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == (limit or len(os.sched_getaffinity(0)))
