"""The service's answers, against GitHub's own description and Octokit's recordings."""

import json
import re
import shutil
import subprocess
import tarfile

import jsonschema
import pytest

from nox_tiers.cache.store import Cache
from nox_tiers.github import API, UPLOADS
from nox_tiers.github.calls import ROUTES
from nox_tiers.github.git import LINK, Change, Git

pytestmark = pytest.mark.slow

# The service has no organizations, and an error has no request id.
NOT_IMITATED = {"organization", "request_id"}


def from_npm(package, wanted):
    def fill(folder):
        command = [shutil.which("npm"), "pack", "--silent", package]
        name = subprocess.check_output(command, cwd=folder, text=True).strip()
        with tarfile.open(folder / name, "r|gz") as archive:
            for member in archive:
                if re.fullmatch(wanted, member.name):
                    archive.extract(member, folder, filter="data")
        (folder / name).unlink()
        return {"label": package}

    with Cache() as cache:
        return cache.ensure("work", package.encode().hex()[-20:], fill).path / "package"


@pytest.fixture(scope="module")
def description():
    def as_json_schema(node):
        """OpenAPI 3.0 has a word of its own for a value that may be null."""
        if node.get("nullable") is True:
            return {"anyOf": [{"type": "null"}, node | {"nullable": False}]}
        return node

    path = "generated/api.github.com.json"
    folder = from_npm("@octokit/openapi@24.0.0", f"package/{path}")
    return json.loads((folder / path).read_bytes(), object_hook=as_json_schema)


@pytest.fixture(scope="module")
def recordings():
    folder = from_npm("@octokit/fixtures@23.1.2", r".*/normalized-fixture\.json")
    return folder / "scenarios/api.github.com"


def test_every_route_answers_as_described(description, service, tool):
    unvisited = {rule.endpoint for rule in ROUTES.iter_rules() if rule.host in (API, UPLOADS)}

    def check(request, status=200, body=None, query="", token=True, **parts):
        method, template = request.split()
        template = re.sub("^~", "/repos/{owner}/{repo}", template)
        path = template.format(owner="acme", repo="tool", **parts)
        host = UPLOADS if (method, path[-6:]) == ("POST", "assets") else API
        options = {} if token is True else {"token": token}
        answer = service.ask(f"https://{host}{path}?{query}", method, body, **options)
        assert answer.status == status, (request, answer.body)
        unvisited.discard(ROUTES.bind(host).match(path, method)[0])
        response = description["paths"][template][method.lower()]["responses"][str(status)]
        if "$ref" in response:
            response = description["components"]["responses"][response["$ref"].split("/")[-1]]
        if "content" not in response:
            return None
        schema = response["content"]["application/json"]["schema"]
        if "oneOf" in schema:  # GitHub's own examples of a file match several of its choices
            schema = {"anyOf": schema["oneOf"]}
        validator = jsonschema.Draft4Validator(schema | {"components": description["components"]})
        validator.validate(answer.json())
        return answer.json()

    first = tool.head
    links = [Change("link", b"README.md", LINK), Change("broken", b"nowhere", LINK)]
    Git(tool.path).commit("main", first, links, "Link", 1_700_000_100)
    tool.commit({"README.md": "Changed\n", "image": b"\0", "docs/a b.md": None, "docs/c": ""})
    tool.git("tag", "--annotate", "--message=First", "v1")
    blob = tool.git("rev-parse", "main:README.md")

    check("GET /user")
    check("GET /user", 401, token=None)
    check("GET /rate_limit")
    check("GET ~")
    check("GET ~", token=None)
    check("GET ~/readme")
    for path in ("", "README.md", "docs", "link", "broken"):
        check("GET ~/contents/{path}", path=path)
    check("GET ~/contents/{path}", 404, path="absent")
    assert len(check("GET ~/commits")) == 3
    assert check("GET ~/commits/{ref}", ref="main")["stats"]["total"] == 3
    check("GET ~/commits/{ref}", ref=first)
    check("GET ~/commits/{ref}", 422, ref="absent")
    assert check("GET ~/compare/{basehead}", basehead=f"{first}...main")["ahead_by"] == 2
    check("GET ~/branches")
    check("GET ~/branches/{branch}", branch="main")
    check("GET ~/tags")
    check("GET ~/git/ref/{ref}", ref="tags/v1")
    check("GET ~/git/matching-refs/{ref}", ref="heads")
    check("GET ~/git/commits/{commit_sha}", commit_sha=tool.head)
    check("GET ~/git/trees/{tree_sha}", tree_sha="main", query="recursive=1")
    check("GET ~/git/blobs/{file_sha}", file_sha=blob)
    check("GET ~/git/tags/{tag_sha}", tag_sha=tool.git("rev-parse", "v1"))
    check("GET ~/tarball/{ref}", 302, ref="main")
    check("POST ~/git/refs", 201, {"ref": "refs/heads/topic", "sha": first})
    check("POST ~/git/refs", 422, {"ref": "refs/heads/topic", "sha": first})
    check("PATCH ~/git/refs/{ref}", 200, {"sha": tool.head}, ref="heads/topic")
    check("PATCH ~/git/refs/{ref}", 422, {"sha": first}, ref="heads/topic")
    check("DELETE ~/git/refs/{ref}", 204, ref="heads/topic")
    change = {"message": "Change", "content": "eA=="}
    sha = check("PUT ~/contents/{path}", 201, change, path="new")["content"]["sha"]
    check("PUT ~/contents/{path}", 200, change | {"sha": blob}, path="README.md")
    check("PUT ~/contents/{path}", 409, change | {"sha": blob}, path="README.md")
    check("DELETE ~/contents/{path}", 200, {"message": "Remove", "sha": sha}, path="new")

    draft = check("POST ~/releases", 201, {"tag_name": "v2", "draft": True})
    release = {"release_id": draft["id"]}
    check("POST ~/releases", 422, {"tag_name": 2})
    check("GET ~/releases/tags/{tag}", 404, tag="v2")
    asset = check("POST ~/releases/{release_id}/assets", 201, b"x", "name=a", **release)
    check("PATCH ~/releases/{release_id}", 200, {"draft": False}, **release)
    check("GET ~/releases")
    check("GET ~/releases/latest")
    check("GET ~/releases/tags/{tag}", tag="v2")
    check("GET ~/releases/{release_id}", **release)
    check("GET ~/releases/{release_id}/assets", **release)
    check("GET ~/releases/assets/{asset_id}", asset_id=asset["id"])
    check("DELETE ~/releases/{release_id}", 204, **release)

    # GitHub no longer describes this one. The recording `git-refs` covers it.
    assert [handler.__name__ for handler in unvisited] == ["_ref_or_refs"]
    assert service.notes == []


def differences(recorded, ours, path=""):
    """The recorded keys that we lack, and those of another type. Any value may be null."""
    if recorded is None or ours is None:
        return []
    if type(recorded) is not type(ours):
        return [f"{path} is {ours!r}"]
    found = []
    if isinstance(recorded, list):
        if not path and len(recorded) != len(ours):
            return [f"it has {len(ours)} items"]
        for theirs, mine in zip(recorded, ours, strict=False):
            found += differences(theirs, mine, f"{path}[]")
    elif isinstance(recorded, dict):
        for key in recorded.keys() - NOT_IMITATED:
            if key in ours:
                found += differences(recorded[key], ours[key], f"{path}.{key}")
            else:
                found.append(f"{path}.{key} is missing")
    return found


@pytest.mark.parametrize(
    "name",
    [
        *("get-repository", "get-content", "get-archive", "git-refs", "create-file"),
        *("release-assets", "release-assets-conflict"),
    ],
)
def test_a_recording_is_replayed(recordings, service, github, name):
    exchanges = json.loads((recordings / name / "normalized-fixture.json").read_bytes())
    full_name = "/".join(exchanges[0]["path"].split("/")[2:4])
    repository = github.add(full_name, {"README.md": "# hello-world"})
    older = repository.head
    # The recordings number their commits and releases from fixed values.
    commits = {f"{1:040}": repository.commit({}), f"{2:040}": older}
    if "release" in name:
        repository.release("v1.0.0", {"test-upload.txt": "x"} if "conflict" in name else {})

    for recorded in exchanges:
        path = recorded["path"]
        for release in service.ask(f"/repos/{full_name}/releases").json():
            path = path.replace("/releases/1000", f"/releases/{release['id']}")
            for asset in release["assets"]:
                path = re.sub(r"/assets/\d+", f"/assets/{asset['id']}", path)
        body = recorded["body"] or None
        if isinstance(body, dict) and "sha" in body:
            body["sha"] = commits[body["sha"]]
        accept = recorded["reqheaders"]["accept"]
        url = recorded["scope"].removesuffix(":443") + path
        answer = service.ask(url, recorded["method"].upper(), body, Accept=accept)

        assert answer.status == recorded["status"], (url, answer.body)
        expected = recorded["headers"]
        if "content-type" in expected:
            assert answer.headers["Content-Type"] == expected["content-type"]
        if answer.status == 302:
            assert answer.headers["Location"] == expected["location"]
        if answer.status == 200 and recorded["method"] == "get":
            assert ("ETag" in answer.headers) == ("etag" in expected)
        if isinstance(recorded["response"], dict | list):
            assert differences(recorded["response"], answer.json()) == [], url
        elif not recorded["responseIsBinary"]:
            assert answer.body.decode() == recorded["response"]
