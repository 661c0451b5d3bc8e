"""The composite actions that the jobs share, and what a job asks of the set-up."""

import re
from collections.abc import Iterable, Sequence

from nox_tiers.ci.install import LOCK, requirement
from nox_tiers.ci.steps import SETUP_ACTION, Node, action, download, expression, present, shell
from nox_tiers.config.project import GITHUB, Project, Variant
from nox_tiers.config.schema.python import Python
from nox_tiers.system.files import digest_of

HOST_PYTHON = "3.12"
_INSTALL = f"""\
export PIP_DISABLE_PIP_VERSION_CHECK=1
python -m pip install --quiet --require-hashes --only-binary :all: -r {SETUP_ACTION}/{LOCK.name}
python -m pip install --no-deps --no-build-isolation "$REQUIREMENT"
"""
PLACE_CACHE = 'echo "TIERS_CACHE_DIR=$RUNNER_TEMP/nox-tiers" >> "$GITHUB_ENV"'
# runner.os is the same on ubuntu-22.04 and ubuntu-24.04. Only GitHub's own runners have ImageOS.
_NAME_IMAGE = """\
image=${ImageOS:-$(python -m platform)}
echo "name=${image//[^A-Za-z0-9._-]/}-$RUNNER_ARCH" >> "$GITHUB_OUTPUT"
"""
_ALLOW_NAMESPACES = """\
if grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
  sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
fi
"""
_FETCH_PREVIOUS = """\
tags=$(gh release list --limit 1000 --exclude-drafts --exclude-pre-releases \\
  --json tagName --jq '.[].tagName')
previous=
found=
for tag in $(printf '%s\\n' "$tags" "$GITHUB_REF_NAME" | sort -V); do
  if [[ $tag == "$GITHUB_REF_NAME" ]]; then found=1; fi
  if [[ -z $found && $tag == v* ]]; then previous=$tag; fi
done
if [[ -z $previous ]]; then
  echo "::notice::This is the first release, so there is no upgrade to test."
  exit
fi
assets=$(gh release view "$previous" --json assets --jq '.assets[].name')
if ! grep -qxF "$ARCHIVE" <<< "$assets"; then
  echo "::warning::The previous release, $previous, has no $ARCHIVE, so no upgrade is tested."
  exit
fi
gh release download "$previous" --pattern "$ARCHIVE*" --dir "$RUNNER_TEMP/previous"
echo "The previous release is $previous."
echo "archive=$RUNNER_TEMP/previous/$ARCHIVE" >> "$GITHUB_OUTPUT"
"""
_SETUP_INPUTS = {
    "python": ("More versions of Python for the job's environments, one a line.", ""),
    "binary": ("An artifact to download into dist.", ""),
    "cache-packages": ("A name for the Python packages that the job installs, to cache them.", ""),
    "cache-runtimes": ("A name for the runtimes that the job installs, to cache them.", ""),
    "cache-repositories": ("A name for the repositories that the job mirrors, to cache them.", ""),
    "cache-work": ("A name for the job's kept folders, to cache them.", ""),
    "cache-binaries": ("A name for the binary that the job builds, to cache it.", ""),
    "project-steps": ("Whether to run ci.setup-steps.", "true"),
}


def python_input(tables: Iterable[Python | None]) -> str:
    """setup-python has some exact releases only for Linux, so nox-tiers gets those through uv."""
    versions = set()
    for table in tables:
        if table and table.version and table.version.count(".") == 1:
            versions.add(table.version)
    return "\n".join(sorted(versions - {HOST_PYTHON}))


def cache_inputs(variants: Sequence[Variant], tables: Iterable[Python | None]) -> dict[str, str]:
    """Each cache is named after what it holds, so jobs that need the same share one copy."""
    runtimes = set()
    repositories = set()
    for variant in variants:
        runtimes.update(variant.settings.runtimes)
        if GITHUB in variant.settings.services:
            repositories.add(str(variant.settings.repositories))
    environments = {repr(table) for table in tables}
    return {
        "cache-packages": digest_of(sorted(environments))[:8],
        "cache-runtimes": "+".join(sorted(runtimes)),
        "cache-repositories": digest_of(sorted(repositories))[:8] if repositories else "",
    }


def setup_action(project: Project) -> Node:
    # setup-python puts the last one on PATH, and that one runs nox-tiers.
    pythons = f"{expression('inputs.python')}\n{HOST_PYTHON}"
    steps = [
        action("actions/setup-python", {"python-version": pythons}),
        {"name": "Install nox-tiers", **shell(_INSTALL, REQUIREMENT=requirement(project))},
        shell(PLACE_CACHE),
        {"name": "Name the runner's image", "id": "tiers-image", "run": _NAME_IMAGE},
        {
            "name": "Allow the sandbox its user namespace",
            "if": "runner.os == 'Linux' && runner.environment == 'github-hosted'",
            "run": _ALLOW_NAMESPACES,
        },
        *_caches(project),
        download({"name": expression("inputs.binary"), "path": "dist"}, "inputs.binary != ''"),
        *map(_project_step, project.config.ci.setup_steps),
    ]
    about = "Python, nox-tiers, its cache, the binary and the project's own tools."
    return _composite("Set up nox-tiers", about, _SETUP_INPUTS, steps)


def upload_action() -> Node:
    settings = {
        "name": expression("inputs.name"),
        "path": expression("inputs.path"),
        # Without this, a build that is run again fails on its first attempt's artifact.
        "overwrite": True,
        "include-hidden-files": True,
        "if-no-files-found": expression("inputs.path == '.tiers' && 'warn' || 'error'"),
    }
    return _composite(
        "Upload",
        "Keep a job's evidence, or what it built.",
        {"name": ("The artifact's name.", ""), "path": ("What to upload.", ".tiers")},
        [action("actions/upload-artifact", settings, "always()")],
    )


def previous_action() -> Node:
    fetch = shell(
        _FETCH_PREVIOUS,
        ARCHIVE=expression("inputs.archive"),
        GH_REPO=expression("github.repository"),
        GH_TOKEN=expression("github.token"),
    )
    node = _composite(
        "Fetch the previous release",
        "Download the highest final release below this tag, for the tests of an upgrade.",
        {"archive": ("The name of the release's file.", "")},
        [{"id": "fetch", **fetch}],
    )
    about = "The downloaded file, or nothing if there is no such release."
    value = expression("steps.fetch.outputs.archive")
    return node | {"outputs": {"archive": {"description": about, "value": value}}}


def _composite(
    title: str, about: str, inputs: dict[str, tuple[str, str]], steps: list[Node]
) -> Node:
    for step in steps:
        if "run" in step:
            step.setdefault("shell", "bash")
    declared = {}
    for name, (description, default) in inputs.items():
        declared[name] = {"description": description, "default": default}
    runs = {"using": "composite", "steps": steps}
    return {"name": title, "description": about, "inputs": declared, "runs": runs}


def _caches(project: Project) -> list[Node]:
    """A run can read only the caches of its own ref, its base branch and the default branch."""
    config = "tiers.toml" if (project.root / "tiers.toml").is_file() else "pyproject.toml"
    pins = expression(f"hashFiles('{config}', 'tiers.lock', '.github/actions/**')")
    packages = expression(
        "hashFiles('tiers.toml', 'pyproject.toml', '*.lock', '.github/actions/**')"
    )
    return [
        # A tier that never runs on the default branch starts from another job's downloads.
        *_cache("packages", "uv-downloads", f"{packages}-", expression("inputs.cache-packages")),
        *_cache("runtimes", "runtimes", f"{expression('inputs.cache-runtimes')}-{pins}"),
        *_cache(
            "repositories", "repositories", f"{expression('inputs.cache-repositories')}-{pins}"
        ),
        *_cache("work", "work", f"{expression('inputs.cache-work')}-{packages}"),
        # The newest is restored, and the build itself finds out whether its inputs have changed.
        *_cache("binaries", "binaries", "", expression("github.sha")),
    ]


def _cache(kind: str, folder: str, must_match: str, may_differ: str = "") -> list[Node]:
    prefix = f"tiers-{kind}-{expression('steps.tiers-image.outputs.name')}-{must_match}"
    inputs = {"path": f"{expression('runner.temp')}/nox-tiers/{folder}", "key": prefix + may_differ}
    if may_differ:
        inputs["restore-keys"] = prefix
    wanted = f"inputs.cache-{kind} != ''"
    # Each entry of the merge queue has a ref of its own, so nothing could read what it saved.
    return [
        action("actions/cache", inputs, f"{wanted} && github.event_name != 'merge_group'"),
        action("actions/cache/restore", inputs, f"{wanted} && github.event_name == 'merge_group'"),
    ]


def _project_step(step: Node) -> Node:
    condition = "inputs.project-steps == 'true'"
    if "if" in step:
        own = str(step["if"]).lower() if isinstance(step["if"], bool) else str(step["if"])
        bare = re.sub(r"(?s)^\$\{\{(.*)\}\}$", r"\1", own.strip()).strip()
        condition += f" && ({bare})"
    return present({"name": step.get("name"), "if": condition}) | step | {"if": condition}
