import pytest

from nox_tiers.testing import assert_shape, key_paths, record_shape

REAL = {"number": 1, "labels": [{"name": "bug"}]}


@pytest.fixture
def recorded(tmp_path):
    file = tmp_path / "shapes/view.json"
    with pytest.raises(AssertionError, match="Commit it"):
        record_shape(REAL, file)
    return file


def test_key_paths_join_the_elements_of_a_list():
    value = [{"a": {"b": 1}}, {"a.b": None, "c": [[]]}]

    assert key_paths(value) == ["[]", '[]."a.b"', "[].a", "[].a.b", "[].c", "[].c[]"]


def test_values_may_differ_but_keys_may_not(recorded):
    assert_shape({"labels": [{"name": "x"}, {"name": "y"}], "number": 7}, recorded)

    with pytest.raises(AssertionError, match=r"missing labels\[\].name\n  extra   labels\[\].id"):
        assert_shape({"number": 1, "labels": [{"id": 2}]}, recorded)


def test_recording_again_fails_only_on_a_change(recorded):
    record_shape(REAL, recorded)

    with pytest.raises(AssertionError, match="extra   url"):
        record_shape(REAL | {"url": ""}, recorded)
    assert_shape(REAL | {"url": ""}, recorded)


def test_a_file_saved_on_windows_reads_the_same(recorded):
    recorded.write_text(recorded.read_text(), encoding="utf-8-sig", newline="\r\n")

    with pytest.raises(AssertionError, match=r":\n  missing number$"):
        assert_shape({"labels": REAL["labels"]}, recorded)


def test_bad_input_names_its_fix(tmp_path):
    file = tmp_path / "shape.json"
    with pytest.raises(AssertionError, match="record_shape"):
        assert_shape(REAL, file)
    with pytest.raises(AssertionError, match="parsed JSON"):
        record_shape('{"number": 1}', file)
    file.write_text("<<<<<<< HEAD")
    with pytest.raises(AssertionError, match="record it again"):
        assert_shape(REAL, file)
