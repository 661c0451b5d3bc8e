"""Sharing test files out among tiers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nox_tiers.init.layout import share_out


def tiers(folders, testpaths=(), broken=(), most=3):
    files = [f"{folder}/test_it.py".removeprefix("./") for folder in folders.split()]
    parts = share_out(files, testpaths, broken, most)
    return {part.name: " ".join([*part.paths, *part.args]) for part in parts}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("tests tests/api tests/cli tests/db tests/web", {"tests": "tests"}),
        (". tests", {"tests": "."}),
        ("tests/unit", {"unit": "tests"}),
        ("tests/unit tests/e2e", {"unit": "tests --ignore=tests/e2e", "e2e": "tests/e2e"}),
        ("tests tests_e2e", {"tests": "tests", "tests_e2e": "tests_e2e"}),
        (
            "test/unit test/integration test/smoke test/static",
            {
                "tests": "test --ignore=test/integration --ignore=test/unit",
                "integration": "test/integration",
                "unit": "test/unit",
            },
        ),
    ],
)
def test_only_kinds_of_test_get_a_tier_of_their_own(folders, expected):
    assert tiers(folders) == expected


def test_testpaths_stay_whole_and_a_folder_beyond_them_runs_apart():
    assert tiers("tests more_tests", ["src", "tests"]) == {
        "tests": "src tests",
        "more_tests": "more_tests",
    }


def test_a_folder_that_cannot_be_collected_does_not_stop_the_others():
    assert tiers("tests tests/build", broken=["tests/build/test_it.py"]) == {
        "tests": "tests --ignore=tests/build",
        "tests_build": "tests/build",
    }


NAMES = st.sampled_from(["tests", "unit", "e2e", "E2E", "tests_e2e", "integration", "3d", "check"])
FILES = st.lists(NAMES, max_size=3).map(lambda folders: "/".join([*folders, "test_it.py"]))


@settings(deadline=None, database=None)
@given(st.sets(FILES, min_size=1), st.integers(1, 3), st.data())
def test_every_file_and_every_new_one_is_in_one_tier_and_no_tier_is_empty(files, most, data):
    broken = data.draw(st.sets(st.sampled_from(sorted(files))))
    parts = share_out(files, [], broken, most)
    assert len({part.name for part in parts}) == len(parts) <= most
    assert all(any(map(part.holds, files)) for part in parts)
    new = {f"{file.partition('/')[0]}/new/test_new.py" for file in files if "/" in file}
    for file in files | new:
        assert sum(part.holds(file) for part in parts) == 1
