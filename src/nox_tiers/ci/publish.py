"""The jobs that publish a tag. Those that can write check out nothing and run none of its code."""

import re
import shlex

from nox_tiers.ci import steps
from nox_tiers.ci.graph import GATE, PACKAGE, RELEASE, Graph
from nox_tiers.ci.jobs import archive_name
from nox_tiers.ci.steps import Node, expression, shell
from nox_tiers.provision.python.project import pyproject_of, table

_CLASSIFY = """\
final='^v[0-9]+(\\.[0-9]+)*(\\.post[0-9]+)?$'
if [[ "$GITHUB_REF_NAME" =~ $final ]]; then prerelease=false; else prerelease=true; fi
echo "prerelease=$prerelease" >> "$GITHUB_OUTPUT"
"""
_CLASSIFY_STEP = {"id": "tag", "run": _CLASSIFY}
_PRERELEASE = expression("steps.tag.outputs.prerelease")
_CREATE = """\
gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" \\
  --verify-tag --generate-notes --prerelease="$PRERELEASE"\
"""
_TWINE = 'uv tool run --no-config --from twine==7.0.0 twine check "$RUNNER_TEMP"/package/*'
_TRY_WHEEL = """\
uv venv "$RUNNER_TEMP/clean"
uv pip install --no-config --python "$RUNNER_TEMP/clean" "$RUNNER_TEMP"/package/*.whl
python -P -m nox_tiers.ci.wheel "$RUNNER_TEMP/clean" "$RUNNER_TEMP"/package/*.whl
wheel=$(basename "$RUNNER_TEMP"/package/*.whl)
echo "name=${wheel%%-*}" >> "$GITHUB_OUTPUT"
"""


def package_job(graph: Graph) -> Node:
    """It comes before the gate, so that a package that does not work stops the release."""
    body = [
        steps.checkout(graph.project, history=True),
        steps.set_up({}),
        _CLASSIFY_STEP,
        shell('uv build --no-create-gitignore --out-dir "$RUNNER_TEMP/package"'),
        # The upload comes first, because the next steps run packages that no lock pins.
        steps.upload(steps.artifact(graph, "package"), "${{ runner.temp }}/package"),
        shell(_TWINE),
        {"name": "Start the wheel in a clean environment", "id": "wheel", "run": _TRY_WHEEL},
    ]
    outputs = {"prerelease": _PRERELEASE, "name": expression("steps.wheel.outputs.name")}
    return steps.job(graph, {"name": "Tiers package", "outputs": outputs}, body)


def release_job(graph: Graph) -> Node:
    permissions = {"contents": "write"}
    body: list[Node] = [_CLASSIFY_STEP]
    archives = [f"dist/{archive_name(graph, platform)}" for platform in graph.built]
    if archives:
        permissions |= {"id-token": "write", "attestations": "write"}
        binaries = steps.artifact(graph, "binary-*")
        body.append(steps.download({"pattern": binaries, "merge-multiple": True, "path": "dist"}))
        # Outside Enterprise Cloud, GitHub attests only in a public repository.
        can_attest = expression("!github.event.repository.private || github.event.enterprise")
        body.append(
            steps.action("actions/attest", {"subject-path": "\n".join(archives)}, can_attest)
        )
    command = _CREATE
    for archive in archives:
        command += f" \\\n  {shlex.join([archive, f'{archive}.sha256'])}"
    body.append(shell(f"{command}\n", GH_TOKEN=expression("github.token"), PRERELEASE=_PRERELEASE))
    head = {
        "name": "GitHub release",
        **only_after([GATE]),
        "permissions": permissions,
        "outputs": {"prerelease": _PRERELEASE},
    }
    return steps.job(graph, head, body)


def pypi_job(graph: Graph) -> Node:
    needs = [GATE, PACKAGE]
    if "github" in graph.publish:
        needs.append(RELEASE)
    link = f"https://pypi.org/p/{_package_name(graph)}"
    head = {
        "name": "PyPI",
        **only_after(needs, f"needs.{PACKAGE}.outputs.prerelease == 'false'"),
        "environment": {"name": graph.project.config.ci.pypi_environment, "url": link},
        "permissions": {"id-token": "write"},
    }
    body = [
        steps.download({"name": steps.artifact(graph, "package"), "path": "dist"}),
        steps.action("pypa/gh-action-pypi-publish", {"attestations": True}),
    ]
    return steps.job(graph, head, body)


def only_after(needs: list[str], *more: str) -> Node:
    # The ref matters when another workflow calls this one.
    on_a_tag = "startsWith(github.ref, 'refs/tags/v')"
    conditions = ["!cancelled()", on_a_tag, *map(steps.succeeded, needs), *more]
    return {"needs": needs, "if": steps.all_of(conditions)}


def _package_name(graph: Graph) -> str:
    """Where pyproject.toml gives none, only the built wheel can tell."""
    name = str(table(pyproject_of(graph.project.root), "project").get("name", ""))
    if re.fullmatch(r"[\w.-]+", name):
        return name
    return expression(f"needs.{PACKAGE}.outputs.name")
