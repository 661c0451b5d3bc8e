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
    """The functions whose bodies differ, and the names that the new statements bind."""
    before, after = outline(SOURCE), outline(changed)
    bodies = [name for name in after.bodies if before.bodies[name] != after.bodies[name]]
    statements = [unit for unit in after.statements if unit not in before.statements]
    return bodies, {name for unit in statements for name in unit.binds}


@pytest.mark.parametrize(
    "changed",
    [
        b"# A comment.\n\n" + SOURCE,
        b"\xef\xbb\xbf" + SOURCE.replace(b"\n", b"\r\n"),
        SOURCE.replace(b"return 5", b"return (\n5  # five\n)"),
    ],
)
def test_comments_and_layout_change_nothing(changed):
    assert differences(changed) == ([], set())


@pytest.mark.parametrize(("old", "name"), [(b"4", "Till.total"), (b"5", "guarded")])
def test_an_edit_in_a_body_belongs_to_its_function_alone(old, name):
    assert differences(SOURCE.replace(old, b"0")) == ([name], set())


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        (b"1", b"0", {"LIMIT"}),
        (b"2", b"0", {"Till", "size"}),
        (b"3", b"0", {"total"}),
        (b"staticmethod", b"classmethod", {"total"}),
        (b"The sum", b"A sum", {"total"}),
        (b"return 5", b"yield 5", {"guarded"}),
        (b"if LIMIT", b"if not LIMIT", {"guarded"}),
    ],
)
def test_what_shows_without_a_call_changes_a_name(old, new, names):
    assert differences(SOURCE.replace(old, new))[1] == names


@pytest.mark.parametrize("body", [b"return (", b"await x", b"nonlocal x", b"\0"])
def test_a_file_that_does_not_compile_has_no_outline(body):
    assert outline(SOURCE.replace(b"return 5", body)) is None
