import pytest

from nox_tiers.network.rules import Rules, is_this_machine, normal, pattern_of

RULES = Rules(
    ["Example.test", "example.test:22", "*.cdn.test", "*.1", "192.0.2.7:5432", "[2001:DB8::0:1]"],
    {"API.served.test": 8000},
)


@pytest.mark.parametrize(
    ("host", "ports"),
    [
        ("EXAMPLE.test.", {22, 80, 443}),
        ("www.example.test", set()),
        ("example.test.other.test", set()),
        ("a.b.cdn.test", {80, 443}),
        ("cdn.test", set()),
        ("notcdn.test", set()),
        ("192.0.2.1", set()),
        ("192.0.2.7", {5432}),
        ("::ffff:192.0.2.7", {5432}),
        ("2001:db8::1", {80, 443}),
        ("api.served.test", {80, 443}),
    ],
)
def test_the_ports_of_a_host(host, ports):
    assert RULES.ports_of(normal(host)) == ports


def test_a_service_takes_only_the_web_ports_of_its_name():
    rules = Rules(["a.test", "a.test:22"], {"a.test": 8000})
    assert [rules.service_for("a.test", port) for port in (80, 443, 22)] == [8000, 8000, None]
    assert rules.permits("a.test", 22)


def test_an_address_becomes_an_entry_of_the_list():
    urls = ["https://me:word@a.test/x", "http://a.test:81", "http://[::1]:81", "/a/folder"]
    assert list(map(pattern_of, urls)) == ["a.test", "a.test:81", "[::1]:81", ""]


def test_this_machine():
    assert all(map(is_this_machine, ["localhost", "app.localhost", "127.77.0.2", "::", "::1"]))
    assert not any(map(is_this_machine, ["notlocalhost", "localhost.test", "192.0.2.1"]))
