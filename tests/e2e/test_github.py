"""The github service in a real tier, under GitHub's names, with real clients."""

import pytest
from support.project import PYTHON, REPOSITORY, linux_only

from nox_tiers.system.files import remove

pytestmark = linux_only

CLIENT = """
    import urllib.request, urllib.error
    print(urllib.request.urlopen("https://raw.githubusercontent.com/acme/tool/main/file").read())
    for path in ("acme/other", "acme/tool/issues"):
        try:
            urllib.request.urlopen(f"https://api.github.com/repos/{path}")
        except urllib.error.HTTPError as error:
            print(path, error.code)
"""
GH = r"""
    #!/bin/sh
    set -eux
    cd "$TMPDIR"
    export GH_REPO=acme/tool
    test "$(gh api user --jq .login)" = test-user
    test "$(gh api --paginate 'repos/acme/tool/tags?per_page=1' --jq '.[].name')" = v1
    echo two > two.txt
    gh release create v2 two.txt --notes Second
    test "$(gh api --paginate 'repos/acme/tool/tags?per_page=1' --jq '.[].name' | xargs)" = "v2 v1"
    test "$(gh release view --json tagName --jq .tagName)" = v2
    test "$(gh release download v2 --pattern two.txt --output -)" = two
    gh release download v1 --archive tar.gz --output - | tar -tz | grep /file
    gh release delete v2 --yes --cleanup-tag
    gh auth setup-git
    git clone https://github.com/acme/tool
    git -C tool commit --allow-empty --message Pushed
    git -C tool push
    test "$(gh api repos/acme/tool/commits/main --jq .commit.message)" = Pushed
"""
PYGITHUB = """
    import os, github

    options = {"seconds_between_requests": 0, "seconds_between_writes": 0, "per_page": 1}
    client = github.Github(auth=github.Auth.Token(os.environ["GITHUB_TOKEN"]), **options)
    tool = client.get_repo("acme/tool")
    file = tool.get_contents("file")
    assert (tool.private, file.decoded_content, file.update()) == (True, b"one", False)
    tool.create_git_ref("refs/heads/topic", tool.get_branch("main").commit.sha)
    tool.update_file("file", "Change", "two", file.sha, branch="topic")
    assert [each.commit.message for each in tool.get_commits("topic")][0] == "Change"
    assert tool.get_commits("topic").totalCount == 2
    assert [each.filename for each in tool.compare("main", "topic").files] == ["file"]
    assert [each.path for each in tool.get_git_tree("topic", recursive=True).tree] == ["file"]
    release = tool.create_git_release("v2", "Second", "Notes")
    release.upload_asset("main.py")
    [asset] = tool.get_latest_release().get_assets()
    assert asset.size == os.path.getsize("main.py")
    assert tool.get_archive_link("zipball").startswith("https://codeload.github.com/")
    try:
        github.Github(**options).get_repo("acme/tool")
    except github.UnknownObjectException:
        print("hidden without the token")
"""
PRIVATE = """
services = ["github"]
[github.repo."acme/tool"]
source = "tool"
private = true
release.v1 = {}
"""


def test_a_locked_run_is_cached_and_names_what_was_not_served(project, tmp_path):
    upstream = tmp_path / "upstream"
    project.write("../upstream/file", "one")
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "First"]):
        project.git("-C", str(upstream), *command)
    table = f'services = ["github"]\n[github.repo."acme/tool"]\nsource = "{upstream.as_uri()}"'
    project.script_tier(CLIENT, table)
    assert "does not pin the repository acme/tool" in project.tiers("run", "t", "--strict", code=3)
    project.tiers("lock")
    remove(upstream)
    project.commit()

    output = project.tiers("run", "t", "--strict")

    assert "b'one'\nacme/other 404\nacme/tool/issues 501" in output
    assert 'Add [github.repo."acme/other"]' in output
    assert "GET https://api.github.com/repos/acme/tool/issues is not served" in output
    assert "cached" in project.tiers("run", "t", "--cached", "--strict")


@pytest.mark.slow
def test_the_real_gh(project):
    project.write("tool/file", "one")
    project.write("check", GH)
    project.config(f'[tier.t]\ncommand = ["./check"]\ntools = ["gh"]\n{PRIVATE}')

    assert "+ test Pushed = Pushed" in project.tiers("run", "t")


@pytest.mark.slow
def test_pygithub(project):
    project.write("tool/file", "one")
    project.write("main.py", PYGITHUB)
    project.config(f'[tier.t]\ncommand = [{PYTHON}, "main.py"]\n{PRIVATE}')

    output = project.tiers("run", "t")

    assert "hidden without the token" in output
    assert "github:" not in output


@pytest.mark.slow
def test_the_guides_example_passes_and_fails_without_its_retry(project):
    project.copy(REPOSITORY / "examples/fake-github")
    guide = (REPOSITORY / "docs/github.md").read_text(encoding="utf-8")
    tests = (project.root / "sealed/test_github.py").read_text(encoding="utf-8")
    assert all(part in guide for part in tests.split("\n\n\n"))

    assert "2 passed" in project.tiers("run", "sealed")

    program = project.root / "download.py"
    program.write_text(program.read_text().replace("attempts=3", "attempts=1"))
    assert "IncompleteRead" in project.tiers("run", "sealed", code=1)
