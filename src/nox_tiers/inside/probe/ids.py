"""Test ids: a file's path, `::`, and pytest's name for the test."""

from __future__ import annotations


def lies_in(test: str, path: str) -> bool:
    """Whether a folder, a file or a test's id stands for this test."""
    return path in (".", test) or test.startswith((f"{path}/", f"{path}::", f"{path}["))


def containers_of(test: str) -> list[str]:
    """The id itself, and those of its function, classes, file and folders."""
    function = test.partition("[")[0]
    file, *names = function.split("::")
    folders = file.split("/")
    return [
        test,
        *("::".join([file, *names[:count]]) for count in range(1, len(names) + 1)),
        *("/".join(folders[:count]) for count in range(1, len(folders) + 1)),
    ]
