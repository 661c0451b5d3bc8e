"""Which tests an edit selects, from a log of facts to the guess."""

import hashlib
import textwrap

import pytest

from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.runners.outcome import CaseOutcome, Result, Results
from nox_tiers.select.affected.changes import Change, How
from nox_tiers.select.affected.code import Code
from nox_tiers.select.affected.programs import Places
from nox_tiers.select.affected.record import Record, Store, Use
from nox_tiers.select.affected.recording import Recording
from nox_tiers.select.affected.rules import choose
from nox_tiers.system.masking import Masker

FILES = {
    "shop.py": '''
        """A shop."""
        import functools
        from library import command, Widget
        from bases import Box, Visitor as Walker

        RATE = 20
        DOUBLE = RATE * 2
        _table = {}

        def net(price):
            """Without the fee."""
            return price - 1

        def tax():
            return DOUBLE

        def total(price):
            parts = [price]
            if price > 9:
                parts.append(_discount())
            return sum(parts)

        def _discount():
            return -2

        def _load():
            return 3

        def table():
            if not _table:
                _table["tea"] = _load()
            return _table

        def release():
            return ["CHANGELOG.md", "logo.png"]

        @command
        def main():
            """Sell."""

        class Till(dict):
            size = 4

        class Bag(Box):
            """A base of the project's own."""

        class Clerk(Walker):
            """A base that computes the names of methods."""

        class Sign(Widget):
            """A library's base."""

        class Neon(Sign):
            """The same, further up."""

        class Loop(Loop):
            """No such base."""
    ''',
    "bases.py": """
        import abc
        from abc import ABC, abstractmethod
        class Box(ABC):
            def close(self): self._seal()
            def _seal(self): pass
        class Visitor:
            def visit(self, kind): getattr(self, "visit_" + kind, print)()
    """,
    "plugin.py": "import shop\nshop.table()['csv'] = 1\n",
    "child.py": "LIMIT = 5\ndef work():\n    return 6\n",
    "test_it.py": """
        import shop
        def test_net(): shop.net(1)
        def test_tax(): shop.tax()
        def test_small(): shop.total(1)
        def test_large(): shop.total(10)
        def test_table(): shop.table()
        def test_kept(): shop.table()
        def test_till(): shop.Till()
        def test_made(): shop.Bag(), shop.Clerk(), shop.Sign(), shop.Neon(), shop.Loop()
        def test_closed(): shop.Bag().close()
        def test_child(): pass
        def test_reader(): pass
        def test_last(): run("--help")
    """,
}
RAN = {
    "net": ["net"],
    "tax": ["tax"],
    "small": ["total"],
    "large": ["total", "_discount"],
    "table": ["table", "_load"],
    "kept": ["table"],
    **{name: [] for name in ("till", "made", "closed", "child", "reader", "last")},
}
ALL = set(RAN)


class Shop:
    def __init__(self, root):
        self.root = root
        self.old = {name: textwrap.dedent(text).encode() for name, text in FILES.items()}
        for name, source in self.old.items():
            (root / name).write_bytes(source)
        self.record = Record()
        self.run(RAN)

    def run(self, tests, collected=("shop.py", "bases.py")):
        def fact(kind, name, detail=""):
            return Fact(kind, str(self.root / name), detail)

        facts = [Fact(Kind.BEGAN), Fact(Kind.MARK, "runner"), Fact(Kind.MARK, "file", "test_it.py")]
        facts += [*(fact(Kind.IMPORTED, name) for name in collected), Fact(Kind.MARK, "end")]
        for test in tests:
            facts.append(Fact(Kind.MARK, "test", f"test_it.py::test_{test}"))
            facts.append(fact(Kind.RAN, "test_it.py", f"test_{test}"))
            facts += [fact(Kind.RAN, "shop.py", function) for function in RAN[test]]
            if test == "closed":
                facts.append(fact(Kind.RAN, "bases.py", "Box.close"))
            if test == "child":
                facts.append(Fact(Kind.MARK, "child", "2"))
            if test == "reader":
                facts.append(fact(Kind.READ, "data.txt"))
            facts.append(Fact(Kind.MARK, "end"))
        logs = {"1": facts}
        if "child" in tests:
            logs["2"] = [Fact(Kind.BEGAN), fact(Kind.IMPORTED, "child.py")]
        places = Places(self.root, [self.root], [], self.root / "bin")
        recording = Recording(self.record, places, "", Masker({}))
        recording.read(logs.items())
        results = Results(
            selection=[f"test_it.py::test_{test}" for test in RAN],
            results=[Result(f"test_it.py::test_{test}", CaseOutcome.PASSED) for test in tests],
        )
        self.record = recording.merged(results, succeeded=True)

    def guess(self, file, old="", new="", how=How.CONTENT, failed=()):
        if old:
            assert self.old[file].count(old.encode()) == 1
            (self.root / file).write_bytes(self.old[file].replace(old.encode(), new.encode()))
        digests = {n: hashlib.sha256((self.root / n).read_bytes()).hexdigest() for n in FILES}
        loaded = self.record.paths(Use.IMPORTED)
        code = Code(self.root, digests, loaded, self.root / "outlines", Masker({}))
        return choose(self.record, [Change(file, how)], code, self.old.get, failed, {})

    def chosen(self, *arguments, **options):
        return {test.partition("::test_")[2] for test in self.guess(*arguments, **options).chosen}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("price - 1", "price - 2", {"net"}),
        ("return -2", "return -3", {"large"}),
        ("return 3", "return 0", {"table", "kept"}),
        ("def tax", "# A comment.\ndef tax", set()),
        ("def tax", "def _new(): pass\ndef tax", set()),
        ("def tax", "NEW = len('x')\ndef tax", set()),
        ("import functools", "import functools, os", set()),
        ("A shop", "The shop", set()),
        ("Without the fee", "Less the fee", {"net"}),
        ("net(price)", "net(price, fee=1)", {"net"}),
        ("RATE = 20", "RATE = 21", {"tax"}),
        ("def tax", "sum = max\ndef tax", {"small", "large"}),
        ("size = 4", "size = 5", {"till"}),
        ("size = 4", "size = 4\n    def __missing__(self, key): pass", {"till"}),
        ("Sell.", "Buy.", {"last"}),
        ("def release", "@command\ndef release", ALL),
        ("def tax", "@command\ndef new(): pass\ndef tax", ALL),
        ("def tax", "command(net)\ndef tax", ALL),
        ("def tax", "import plugin\ndef tax", ALL),
        ("RATE = 20\nDOUBLE = RATE * 2", "DOUBLE = RATE * 2\nRATE = 20", ALL),
        ('"logo.png"', '"\\d"', ALL),
        ('"logo.png"', "(", ALL),
    ],
)
def test_an_edit_selects_the_tests_that_it_can_change(shop, old, new, expected):
    assert shop.chosen("shop.py", old, new) == expected


@pytest.mark.parametrize(
    ("docstring", "method", "expected"),
    [
        ("project's own", "_weigh", set()),
        ("project's own", "_seal", {"closed"}),
        ("project's own", "__len__", {"made", "closed"}),
        ("names of methods", "visit_tea", {"made"}),
        ("library's base", "paint", {"made"}),
        ("further up", "paint", {"made"}),
        ("No such base", "paint", {"made"}),
    ],
)
def test_a_new_method_selects_the_tests_that_may_call_it(shop, docstring, method, expected):
    old = f'{docstring}."""'
    assert shop.chosen("shop.py", old, f"{old}\n    def {method}(self): pass") == expected


@pytest.mark.parametrize("decorator", ["abstractmethod", "abc.abstractmethod"])
def test_a_new_abstract_method_selects_the_tests_that_make_a_subclass(shop, decorator):
    new = f"@{decorator}\n    def weigh(self): pass\n    def close"
    assert shop.chosen("bases.py", "def close", new) == {"made", "closed"}


def test_a_statement_that_no_test_uses_is_still_run_once(shop):
    guess = shop.guess("shop.py", "def tax", "NEW = 1 / 0\ndef tax")
    assert not guess.chosen and not guess.is_empty and not guess.left_out_files
    assert shop.chosen("child.py", "LIMIT = 5", "LIMIT = 1 / 0") == {"child"}


def test_a_function_that_no_test_runs_is_named_and_starts_nothing(shop):
    guess = shop.guess("child.py", "return 6", "return 7")
    assert guess.is_empty
    assert guess.unreached == ["child.py::work"]


def test_a_file_counts_for_the_test_that_read_it_and_for_later_ones(shop):
    assert shop.chosen("data.txt") == {"reader", "last"}


@pytest.mark.parametrize("file", ["CHANGELOG.md", "logo.png"])
def test_a_file_that_only_an_unreached_function_names_selects_nothing(shop, file):
    assert shop.guess(file).is_empty


def test_a_failing_test_is_chosen_and_comes_first(shop):
    guess = shop.guess("CHANGELOG.md", failed={"test_it.py::test_tax"})
    assert guess.failing == list(guess.chosen) == ["test_it.py::test_tax"]


def test_a_narrow_run_does_not_forget_what_other_files_import(shop):
    shop.run(RAN, collected=["shop.py", "plugin.py"])
    shop.run(["net"])
    assert shop.chosen("plugin.py", "csv", "CSV") == ALL


def test_a_record_survives_a_name_that_is_not_utf_8(shop, tmp_path):
    shop.record.state.files["caf\udce9.txt"] = "digest"
    store = Store(tmp_path / "store")
    store.save(shop.record)
    assert store.load() == shop.record
