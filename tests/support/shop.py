"""A small project whose tests depend on its files in every way that `--affected` must see."""

from typing import NamedTuple

FILES = {
    "tiers.toml": """
        [tier.t]
        paths = ["tests"]
        args = ["-q", "--tb=line"]
    """,
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "shop/__init__.py": "",
    "shop/prices.py": '''
        import configparser, contextvars, functools, time
        from urllib.parse import urlsplit
        from . import store

        RATE = 20
        _table = None
        _registry = {}

        def _first_fee():
            return 3

        FEE = _first_fee()

        def net(price):
            return price - 1

        def rounded(price, places=1):
            return round(price, places)

        def described():
            """A fair price."""

        def unreached():
            return 1

        def _slow_discount():
            return 5

        @functools.lru_cache
        def discount():
            return _slow_discount()

        def _load_table():
            return {"tea": 4}

        def table():
            global _table
            if _table is None:
                _table = _load_table()
            return _table

        def _register(name, value):
            _registry[name] = value

        def _register_all():
            _register("gift", 6)

        def registered(name):
            if not _registry:
                _register_all()
            return _registry[name]

        def _work_out():
            return 7

        def through_a_store():
            if store.get("k") is None:
                store.put("k", _work_out())
            return store.get("k")

        def remembered(function):
            results = {}
            def wrapper():
                if not results:
                    results[0] = function()
                return results[0]
            return wrapper

        @remembered
        def postage():
            return 8

        class Till:
            _only = None

            def __init__(self):
                self.float = 9

            @classmethod
            def get(cls):
                cls._only = cls._only or cls()
                return cls._only

        class Stock:
            @functools.cached_property
            def count(self):
                return 10

        def _weigh():
            return 16

        def weight():
            if not hasattr(weight, "known"):
                weight.known = _weigh()
            return weight.known

        class Counts:
            def __init__(self):
                self.began = time.perf_counter()

        _counts = Counts()

        def reset():
            global _counts
            _counts = Counts()
            urlsplit(f"//{id(_counts)}")

        SETTINGS = configparser.ConfigParser()
        _currency = contextvars.ContextVar("currency")

        def _default_settings():
            return {"shop": {"port": "17"}}

        def port():
            if not SETTINGS.sections():
                SETTINGS.read_dict(_default_settings())
                SETTINGS.read("data/shop.ini")
            return SETTINGS["shop"]["port"] + SETTINGS["shop"]["suffix"]

        def _find_currency():
            return 18

        def currency():
            if _currency.get(None) is None:
                _currency.set(_find_currency())
            return _currency.get()

        def _tax():
            return 19

        tax = functools.cache(_tax)

        def opened():
            return 11

        def closed():
            return 12

        def in_a_thread():
            return 13

        def in_a_fork():
            return 14
    ''',
    "shop/store.py": """
        _values = {}

        def get(key):
            return _values.get(key)

        def put(key, value):
            _values[key] = value
    """,
    "shop/late.py": "def _start():\n    return 15\n\nVALUE = _start()\n",
    "shop/cli.py": """
        import sys

        GREETING = "hello"

        def plain():
            return "plain"

        def scrubbed():
            return "scrubbed"

        def grandchild():
            return "grandchild"

        def remembered():
            return "remembered"

        def without_site():
            return "without_site"

        def served():
            return "served"

        def serve():
            for line in sys.stdin:
                print(served(), flush=True)

        if __name__ == "__main__":
            print(globals()[sys.argv[1]](), GREETING)
    """,
    "shop/headed.py": "# Licence: MIT\n",
    "data/shop.ini": "[shop]\nsuffix = s\n",
    "built/page.txt": "page",
    "data/read.txt": "read",
    "data/by_shell.txt": "by_shell",
    "data/listed/one.txt": "",
    "data/removed.txt": "",
    "ignored.txt": "ignored",
    ".gitignore": "ignored.txt\nbuilt\n",
    "tool.sh": "#!/bin/sh\necho tool\n",
    "tests/conftest.py": """
        import subprocess, sys
        import pytest
        from shop import prices

        @pytest.fixture(scope="session")
        def opening():
            yield prices.opened()
            assert prices.closed() == 12

        @pytest.fixture(autouse=True)
        def fresh_counts():
            # State that is replaced for every test must not tie a test to those before it.
            prices.reset()
            yield
            prices.reset()

        @pytest.fixture(scope="session")
        def stock():
            return prices.Stock()

        @pytest.fixture(scope="module")
        def server():
            command = [sys.executable, "shop/cli.py", "serve"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(command, text=True, **pipes) as child:
                yield child
    """,
    "tests/test_bystander.py": "def test_bystander():\n    pass\n",
    "tests/test_calls.py": """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        from shop import prices

        def test_body():
            assert prices.net(5) == 4

        def test_constant():
            assert prices.RATE == 20

        def test_work_at_import():
            assert prices.FEE == 3

        def test_default():
            assert prices.rounded(1.25001) == 1.3

        def test_docstring():
            assert prices.described.__doc__ == "A fair price."

        def test_thread():
            with ThreadPoolExecutor() as pool:
                assert pool.submit(prices.in_a_thread).result() == 13

        def test_fork():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply(prices.in_a_fork) == 14
    """,
    "tests/test_shared.py": """
        import functools, subprocess, sys
        import pytest
        from shop import prices

        LIMIT = 2
        twice = pytest.mark.parametrize("time", range(2))

        @functools.cache
        def asked_once():
            return subprocess.check_output([sys.executable, "shop/cli.py", "remembered"])

        @twice
        def test_lru_cache(time):
            assert prices.discount() == 5

        @twice
        def test_global(time):
            assert prices.table() == {"tea": 4}

        @twice
        def test_registry(time):
            assert prices.registered("gift") == 6

        @twice
        def test_store(time):
            assert prices.through_a_store() == 7

        @twice
        def test_closure(time):
            assert prices.postage() == 8

        @twice
        def test_function_attribute(time):
            assert prices.weight() == 16

        @twice
        def test_config_parser(time):
            assert prices.port() == "17s"

        @twice
        def test_context_variable(time):
            assert prices.currency() == 18

        @twice
        def test_wrapped_by_a_statement(time):
            assert prices.tax() == 19

        @twice
        def test_singleton(time):
            assert prices.Till.get().float == 9

        @twice
        def test_cached_property(time, stock):
            assert stock.count == 10

        @twice
        def test_session_fixture(time, opening):
            assert opening == 11

        def test_fixture_by_name(request):
            assert request.getfixturevalue("opening") == 11

        @twice
        def test_late_import(time):
            from shop import late
            assert late.VALUE == 15

        @twice
        def test_remembered_child(time):
            assert asked_once().startswith(b"remembered")

        @twice
        def test_server(time, server):
            print(file=server.stdin, flush=True)
            assert server.stdout.readline() == "served\\n"
    """,
    "tests/test_the_borrower.py": """
        from test_shared import LIMIT

        def test_constant_of_another_test_file():
            assert LIMIT == 2
    """,
    "tests/test_children.py": """
        import subprocess, sys

        def output(*command, **options):
            return subprocess.check_output(command, text=True, **options)

        def test_child():
            assert output(sys.executable, "-m", "shop.cli", "plain") == "plain hello\\n"

        def test_scrubbed_child():
            assert output(sys.executable, "shop/cli.py", "scrubbed", env={}) == "scrubbed hello\\n"

        def test_grandchild():
            inner = [sys.executable, "shop/cli.py", "grandchild"]
            code = f"import subprocess; subprocess.run({inner}, env={{}})"
            assert output(sys.executable, "-c", code, env={}).startswith("grandchild")

        def test_unseen_python():
            code = "from shop import cli; print(cli.without_site())"
            assert output(sys.executable, "-S", "-c", code) == "without_site\\n"

        def test_unseen_shell():
            assert output("sh", "-c", "cd data; cat by_*") == "by_shell"

        def test_ignored_folder():
            assert output("grep", "-rh", "page", "built") == "page\\n"

        def test_unseen_script():
            assert output("./tool.sh") == "tool\\n"
    """,
    "data/native.txt": "c",
    "tests/test_native.py": """
        import ctypes

        def test_read_by_a_c_library():
            libc, found = ctypes.CDLL(None), ctypes.create_string_buffer(2)
            libc.read(libc.open(b"data/native.txt", 0), found, 1)
            assert found.value == b"c"
    """,
    "tests/test_files.py": """
        import importlib.util, os
        from pathlib import Path

        def test_read():
            assert Path("data/read.txt").read_text() == "read"

        def test_ignored_by_git():
            assert Path("ignored.txt").read_text() == "ignored"

        def test_listed():
            assert os.listdir("data/listed") == ["one.txt"]

        def test_absent():
            assert not Path("data/absent.txt").exists()

        def test_present():
            assert os.path.isfile("data/removed.txt")

        def test_no_such_module():
            assert importlib.util.find_spec("shop.extra") is None

        def test_source_as_text():
            assert "MIT" in Path("shop/headed.py").read_text()
    """,
}


class Fault(NamedTuple):
    file: str
    old: str | None
    """None for a new file."""
    new: str | None
    """None to remove the file."""
    is_wide: bool = False
    """Whether it may count for every test, since they share a process that imported it."""

    def plant(self, root):
        path = root / self.file
        if self.new is None:
            path.unlink()
        elif self.old is None:
            path.write_text(self.new)
        else:
            assert path.read_text().count(self.old) == 1, self
            path.write_text(path.read_text().replace(self.old, self.new))


def _in_prices(old, new, is_wide=False):
    return Fault("shop/prices.py", old, new, is_wide)


FAULTS = {
    "a function's body": _in_prices("price - 1", "price + 1"),
    "a constant": _in_prices("RATE = 20", "RATE = 21"),
    "a function that an import calls": _in_prices("return 3", "return 0", True),
    "a default": _in_prices("places=1", "places=2"),
    "a docstring": _in_prices("A fair", "An unfair"),
    "a body that does not compile": _in_prices("return 1\n", "nonlocal x\n", True),
    "lru_cache": _in_prices("return 5", "return 0"),
    "a global": _in_prices('"tea": 4', '"tea": 0'),
    "a registry": _in_prices('"gift", 6', '"gift", 0'),
    "a cache in another module": _in_prices("return 7", "return 0"),
    "a closure": _in_prices("return 8", "return 0"),
    "a function's attribute": _in_prices("return 16", "return 0"),
    "a ConfigParser": _in_prices('"port": "17"', '"port": "0"'),
    "a file in a ConfigParser": Fault("data/shop.ini", "= s", "= t"),
    "a ContextVar": _in_prices("return 18", "return 0"),
    "a cache that a statement makes": _in_prices("return 19", "return 0"),
    "a name that hides a built-in": _in_prices("RATE = 20", "RATE = 20\nround = max"),
    "an ignored folder": Fault("built/page.txt", "page", "other"),
    "a singleton": _in_prices("float = 9", "float = 0"),
    "cached_property": _in_prices("return 10", "return 0"),
    "a session fixture": _in_prices("return 11", "return 0"),
    "a session fixture's teardown": _in_prices("return 12", "return 0"),
    "a thread": _in_prices("return 13", "return 0"),
    "a fork": _in_prices("return 14", "return 0"),
    "a late import": Fault("shop/late.py", "return 15", "return 0"),
    "a child": Fault("shop/cli.py", '"plain"', '""'),
    "a child's constant": Fault("shop/cli.py", '"hello"', '""'),
    "a scrubbed child": Fault("shop/cli.py", '"scrubbed"', '""'),
    "a grandchild": Fault("shop/cli.py", '"grandchild"', '""'),
    "a remembered child": Fault("shop/cli.py", '"remembered"', '""'),
    "a fixture's server": Fault("shop/cli.py", '"served"', '""'),
    "a Python without site": Fault("shop/cli.py", '"without_site"', '""'),
    "a shell": Fault("data/by_shell.txt", "by_shell", "other"),
    "a script": Fault("tool.sh", "echo tool", "echo other"),
    "a data file": Fault("data/read.txt", "read", "other"),
    "a file that C reads": Fault("data/native.txt", "c", "d"),
    "an ignored file": Fault("ignored.txt", "ignored", "other"),
    "a listed folder": Fault("data/listed/two.txt", None, ""),
    "a file that was absent": Fault("data/absent.txt", None, ""),
    "a file that was present": Fault("data/removed.txt", None, None),
    "a module that was absent": Fault("shop/extra.py", None, ""),
    "a comment that a test reads": Fault("shop/headed.py", "MIT", "GPL"),
    "a test's body": Fault("tests/test_calls.py", "== 4", "== 0"),
    "another test file's constant": Fault("tests/test_shared.py", "LIMIT = 2", "LIMIT = 3"),
    "pytest's config": Fault("pytest.ini", "= .", "= .\nusefixtures = missing", True),
    "a new conftest.py": Fault(
        "conftest.py", None, "def pytest_runtest_call():\n    assert False\n", True
    ),
}


def write_shop(project):
    for name, text in FILES.items():
        project.write(name, text)
