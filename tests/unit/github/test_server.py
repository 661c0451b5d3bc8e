import base64
import io
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead

import pytest

from nox_tiers.github import TOKEN
from nox_tiers.system.errors import UsageError

TOOL = "/repos/acme/tool"


def test_git_clones_partly_and_by_id_and_many_at_once(service, tool, scenario):
    old = tool.head
    tool.commit({"README.md": "Newer\n"})
    url = service.git_url("ACME/tool.git")

    def clone(number):
        scenario.run(*service.git, "clone", "--filter=blob:none", url, f"clone{number}")
        return scenario.read(f"clone{number}/README.md")

    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(clone, range(20))) == {"Newer\n"}
    scenario.run("git", "config", "remote.origin.promisor", cwd="clone0")
    scenario.run("git", "init")
    scenario.run(*service.git, "fetch", "--depth=1", url, old)
    assert service.notes == []


def test_a_large_push_needs_the_token_and_shows_in_the_api(service, tool, scenario):
    scenario.run(*service.git, "clone", service.git_url("acme/tool"), ".")
    content = os.urandom(2 * 2**20)  # git sends more than 1 MiB in chunks
    scenario.write({"large": content})
    scenario.run("git", "add", ".")
    scenario.run("git", "commit", "-m", "Add")

    scenario.assert_refused(*service.git, "push", message="could not read Username")
    scenario.run(*service.git, "push", service.git_url("acme/tool", TOKEN))

    assert service.ask(f"{TOOL}/contents/large").json()["encoding"] == "none"
    raw = service.ask(f"{TOOL}/contents/large", Accept="application/vnd.github.raw+json")
    assert raw.body == content


def test_a_private_repository_hides_as_on_github(service, github, scenario):
    github.add("acme/secret", {"file": "x"}, private=True).release("v1", {"a.txt": "A"})
    api = "/repos/acme/secret"
    raw = "https://raw.githubusercontent.com/acme/secret/main/file"

    def statuses(url):
        return [service.ask(url, token=token).status for token in (None, "wrong", TOKEN)]

    assert statuses(api) == [404, 401, 200]
    assert statuses(raw) == [404, 404, 200]
    assert statuses("https://github.com/acme/secret/info/refs") == [401, 401, 200]
    [asset] = service.ask(f"{api}/releases/latest").json()["assets"]
    assert statuses(asset["browser_download_url"]) == [404, 404, 404]
    assert service.download(asset["url"], Accept="application/octet-stream").body == b"A"
    assert service.download(f"{api}/zipball").status == 200
    scenario.run(*service.git, "ls-remote", service.git_url("acme/secret", TOKEN)).expect("main")


def test_what_is_not_served_is_noted_once(service, tool):
    for _ in range(2):
        assert service.ask("/repos/acme/other").status == 404
        assert service.ask("/repos/acme/gone").status == 404
        assert service.ask(f"{TOOL}/contents/absent").status == 404
        assert service.ask(f"{TOOL}/issues?state=all").status == 501
        assert service.ask(f"{TOOL}/commits/main/status").status == 501
        assert service.ask(TOOL, "DELETE").status == 501

    assert service.notes == [
        'github: acme/other is not declared, and was not found. Add [github.repo."acme/other"]',
        f"github: GET https://api.github.com{TOOL}/issues is not served, and got 501",
        f"github: GET https://api.github.com{TOOL}/commits/main/status is not served, and got 501",
        f"github: DELETE https://api.github.com{TOOL} is not served, and got 501",
    ]


def test_contents_follow_the_ref_and_etags_follow_the_content(service, tool):
    url = f"{TOOL}/contents/docs/a%20b.md"
    first = service.ask(url)
    assert base64.b64decode(first.json()["content"]) == b"Text\n"
    tool.commit({"docs/a b.md": "Topic\n"}, branch="feature/x")
    assert service.ask(url, If_None_Match=first.headers["ETag"]).status == 304

    on_topic = service.ask(f"{url}?ref=feature/x").json()
    assert service.ask(on_topic["download_url"]).body == b"Topic\n"
    assert service.download("https://github.com/acme/tool/raw/main/README.md").body == b"Hello\n"
    tool.commit({"docs/a b.md": "Changed\n"})
    assert service.ask(url, If_None_Match=first.headers["ETag"]).status == 200
    listing = service.ask(f"{TOOL}/contents").json()
    assert [(each["path"], each["type"]) for each in listing] == [
        ("README.md", "file"),
        ("docs", "dir"),
    ]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("contents/../config", 404),
        ("contents/a%00b", 404),
        ("contents/README.md?ref=--help", 404),
        ("commits/--all", 422),
        ("commits?sha=nowhere", 404),
        ("commits?per_page=x&page=-1", 200),
        ("git/blobs/main", 404),
        ("git/trees/main:README.md", 404),
    ],
)
def test_odd_requests_get_githubs_status(service, tool, path, status):
    assert service.ask(f"{TOOL}/{path}").status == status
    assert service.notes == []


def test_pages_lead_through_every_commit(service, tool):
    commits = [tool.head, *(tool.commit({"file": str(number)}) for number in range(4))]
    seen = []
    url = f"{TOOL}/commits?per_page=2"
    while url:
        answer = service.ask(url)
        seen += [each["sha"] for each in answer.json()]
        following = [link for link in answer.headers["Link"].split(", ") if '"next"' in link]
        url = following and following[0].split(">")[0].lstrip("<")

    assert seen == commits[::-1]
    assert len(service.ask(f"{TOOL}/commits?path=docs").json()) == 1
    assert service.ask(f"{TOOL}/commits/main", Accept="application/vnd.github.sha").body == (
        commits[-1].encode()
    )


def test_archives_unpack_into_githubs_folders(service, tool):
    tool.tag("v1.2")

    zipped = service.download("https://github.com/acme/tool/archive/refs/tags/v1.2.zip").body
    tarred = service.download(f"{TOOL}/tarball/v1.2").body

    assert zipfile.ZipFile(io.BytesIO(zipped)).read("tool-1.2/README.md") == b"Hello\n"
    with tarfile.open(fileobj=io.BytesIO(tarred)) as archive:
        assert f"acme-tool-{tool.head[:7]}/README.md" in archive.getnames()


def test_the_latest_release_is_no_pre_release(service, tool, tmp_path):
    (tmp_path / "built").write_bytes(b"new binary")
    tool.release("v1.0", {"tool.zip": "old binary"})
    tool.release("v1.1", {"tool.zip": tmp_path / "built"})
    tool.release("v2.0rc1", prerelease=True)
    latest = "https://github.com/acme/tool/releases/latest/download/tool.zip"

    assert service.download(latest, token=None).body == b"new binary"
    assert [each["name"] for each in service.ask(f"{TOOL}/tags").json()][1:] == ["v1.1", "v1.0"]
    stored = service.ask(latest.replace("latest/download", "download/v1.1")).headers["Location"]
    assert service.ask(stored, Range="bytes=4-").body == b"binary"
    assert service.ask(stored, Range="bytes=99-").status == 416
    with pytest.raises(UsageError, match="already_exists"):
        tool.release("v1.0")


def test_faults_meet_only_their_requests_and_then_end(service, github, tool):
    github.fail("tool/tags", 502, times=2)
    github.rate_limit("tool/branches")
    github.cut("README")

    assert service.ask(TOOL).status == 200
    assert [service.ask(f"{TOOL}/tags").status for _ in range(3)] == [502, 502, 200]
    limited = service.ask(f"{TOOL}/branches", token=None)
    assert (limited.status, limited.headers["X-RateLimit-Remaining"]) == (403, "0")
    with pytest.raises(IncompleteRead):
        service.ask(f"{TOOL}/contents/README.md")

    assert [each.status for each in github.requests("tool/tags")] == [502, 502, 200]
    assert [each.token for each in github.requests("branches")] == [None]
    github.close()
    assert service.ask(TOOL).status == 404


def test_a_cut_clone_fails_and_the_next_succeeds(service, github, tool, scenario):
    github.cut("git-upload-pack")
    clone = [*service.git, "clone", service.git_url("acme/tool")]

    assert scenario.run(*clone, check=False).returncode
    scenario.run(*clone)


def test_a_fault_that_nothing_met_fails_the_test(github):
    github.fail("acme/typo")

    with pytest.raises(AssertionError, match="No request met the planned error for 'acme/typo'"):
        github.close()


def test_a_name_is_added_once(github, tool):
    with pytest.raises(UsageError, match="give each its own names"):
        github.add("Acme/Tool", {})
