from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.sandbox.programs import programs_in


def test_starts_of_one_program_add_up_and_the_costliest_is_first():
    ended = [
        ("0.5", "git", "status"),
        ("1", "/env/bin/apm", "install"),
        ("2", "apm", "--version"),
        ("0.25", "/env/bin/python3.12", "-I", "-m", "tool"),
        ("0.1",),
    ]
    facts = [Fact(Kind.ENDED, detail=cpu, words=tuple(words)) for cpu, *words in ended]
    assert programs_in([Fact(Kind.STARTED, words=("apm",)), *facts]) == [
        ("apm", 2, 3),
        ("git", 1, 0.5),
        ("python -m tool", 1, 0.25),
        ("other processes", 1, 0.1),
    ]
