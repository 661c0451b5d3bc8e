import pytest

from nox_tiers.select.affected.outline import outline

SOURCE = b'''
LIMIT = 1

class Till:
    size = 2

    @staticmethod
    def total(price=3):
        """The sum."""
        return [lambda: price + 4]

if LIMIT:
    def guarded():
        return 5
'''


def differences(changed):
    before, after = outline(SOURCE), outline(changed)
    bodies = [name for name in after.bodies if before.bodies.get(name) != after.bodies[name]]
    return bodies, before.rest != after.rest


@pytest.mark.parametrize(
    "changed",
    [
        b"# A comment.\n\n" + SOURCE,
        b"\xef\xbb\xbf" + SOURCE.replace(b"\n", b"\r\n"),
        SOURCE.replace(b"return 5", b"return (\n5  # five\n)"),
    ],
)
def test_comments_and_layout_change_nothing(changed):
    assert differences(changed) == ([], False)


@pytest.mark.parametrize(("old", "name"), [(b"4", "Till.total"), (b"5", "guarded")])
def test_an_edit_in_a_body_belongs_to_its_function_alone(old, name):
    assert differences(SOURCE.replace(old, b"0")) == ([name], False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((old, b"0") for old in (b"1", b"2", b"3")),
        (b"staticmethod", b"classmethod"),
        (b"The sum", b"A sum"),
        (b"return 5", b"yield 5"),
    ],
)
def test_what_shows_without_a_call_is_outside_the_body(old, new):
    assert differences(SOURCE.replace(old, new))[1]


@pytest.mark.parametrize("body", [b"return (", b"await x", b"nonlocal x", b"\0"])
def test_a_file_that_does_not_compile_has_no_outline(body):
    assert outline(SOURCE.replace(b"return 5", body)) is None
