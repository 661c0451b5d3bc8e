"""The JSON of GitHub's REST API. Keys keep GitHub's order, which scripts that use grep rely on."""

import base64
import zlib
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from . import API, RAW, TOKEN, UPLOADS, WEB
from .git import FIRST_COMMIT_TIME, FOLDER, LINK, SUBMODULE, Commit, Entry, Person, Ref
from .state import Asset, Release, Repository

Json = dict[str, Any]
LOGIN = "test-user"
UNSIGNED = {
    "verified": False,
    "reason": "unsigned",
    "signature": None,
    "payload": None,
    "verified_at": None,
}
_USER_LINKS = {
    "followers": "followers",
    "following": "following{/other_user}",
    "gists": "gists{/gist_id}",
    "starred": "starred{/owner}{/repo}",
    "subscriptions": "subscriptions",
    "organizations": "orgs",
    "repos": "repos",
    "events": "events{/privacy}",
    "received_events": "received_events",
}
_PLAIN_LINKS = (
    *("forks", "teams", "hooks", "events", "tags", "languages", "stargazers", "contributors"),
    *("subscribers", "subscription", "merges", "downloads", "deployments"),
)
_REPOSITORY_LINKS = {name: name for name in _PLAIN_LINKS} | {
    "keys": "keys{/key_id}",
    "collaborators": "collaborators{/collaborator}",
    "issue_events": "issues/events{/number}",
    "assignees": "assignees{/user}",
    "branches": "branches{/branch}",
    "blobs": "git/blobs{/sha}",
    "git_tags": "git/tags{/sha}",
    "git_refs": "git/refs{/sha}",
    "trees": "git/trees{/sha}",
    "statuses": "statuses/{sha}",
    "commits": "commits{/sha}",
    "git_commits": "git/commits{/sha}",
    "comments": "comments{/number}",
    "issue_comment": "issues/comments{/number}",
    "contents": "contents/{+path}",
    "compare": "compare/{base}...{head}",
    "archive": "{archive_format}{/ref}",
    "issues": "issues{/number}",
    "pulls": "pulls{/number}",
    "milestones": "milestones{/number}",
    "notifications": "notifications{?since,all,participating}",
    "labels": "labels{/name}",
    "releases": "releases{/id}",
}
_REPOSITORY_COUNTS = (
    *("size", "stargazers_count", "watchers_count", "forks_count", "open_issues_count", "forks"),
    *("open_issues", "watchers", "network_count", "subscribers_count"),
)
_REPOSITORY_ON = (
    *("has_issues", "has_projects", "has_downloads", "has_wiki", "allow_forking"),
    *("allow_squash_merge", "allow_merge_commit", "allow_rebase_merge"),
)
_REPOSITORY_OFF = (
    *("fork", "has_pages", "has_discussions", "archived", "disabled", "is_template"),
    *("web_commit_signoff_required", "allow_auto_merge", "delete_branch_on_merge"),
    *("allow_update_branch", "use_squash_pr_title_as_default"),
)


def api_url(repository: Repository) -> str:
    return f"https://{API}/repos/{repository.name}"


def web_url(repository: Repository) -> str:
    return f"https://{WEB}/{repository.name}"


def signed(repository: Repository, url: str) -> str:
    """A download link. That of a private repository carries its own proof of access."""
    return f"{url}?token={TOKEN}" if repository.private else url


def node_id(kind: str, name: object) -> str:
    return base64.b64encode(f"{kind}:{name}".encode()).decode()


def date(time: int = FIRST_COMMIT_TIME) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def user(login: str = LOGIN) -> Json:
    number = zlib.crc32(login.lower().encode()) // 4
    url = f"https://{API}/users/{login}"
    return {
        "login": login,
        "id": number,
        "node_id": node_id("User", number),
        "avatar_url": f"https://avatars.githubusercontent.com/u/{number}?v=4",
        "gravatar_id": "",
        "url": url,
        "html_url": f"https://{WEB}/{login}",
        **{f"{name}_url": f"{url}/{path}" for name, path in _USER_LINKS.items()},
        "type": "User",
        "site_admin": False,
    }


def profile() -> Json:
    return {
        **user(),
        "name": "Test User",
        **dict.fromkeys(("company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        "created_at": date(),
        "updated_at": date(),
    }


def repository(of: Repository, *, signed_in: bool) -> Json:
    owner, name = of.name.split("/")
    document: Json = {
        "id": of.id,
        "node_id": node_id("Repository", of.id),
        "name": name,
        "full_name": of.name,
        "private": of.private,
        "owner": user(owner),
        "html_url": web_url(of),
        "url": api_url(of),
        **{f"{key}_url": f"{api_url(of)}/{path}" for key, path in _REPOSITORY_LINKS.items()},
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), date()),
        "git_url": f"git://{WEB}/{of.name}.git",
        "ssh_url": f"git@{WEB}:{of.name}.git",
        "clone_url": f"{web_url(of)}.git",
        "svn_url": web_url(of),
        **dict.fromkeys(("description", "homepage", "language", "mirror_url", "license")),
        **dict.fromkeys(_REPOSITORY_COUNTS, 0),
        **dict.fromkeys(_REPOSITORY_ON, True),
        **dict.fromkeys(_REPOSITORY_OFF, False),
        "topics": [],
        "visibility": "private" if of.private else "public",
        "default_branch": of.default_branch,
        "temp_clone_token": "",
    }
    if signed_in:
        document["permissions"] = dict.fromkeys(
            ("admin", "maintain", "push", "triage", "pull"), True
        )
    return document


def content(of: Repository, entry: Entry, ref: str) -> Json:
    """An item of a folder. The answer for one file adds its content."""
    path = quote(entry.path)
    is_folder = entry.mode == FOLDER
    url = f"{api_url(of)}/contents/{path}?ref={quote(ref)}"
    html_url = f"{web_url(of)}/{'tree' if is_folder else 'blob'}/{quote(ref)}/{path}"
    git_url = None
    download_url = None
    if entry.mode != SUBMODULE:
        git_url = f"{api_url(of)}/git/{entry.kind}s/{entry.id}"
    if entry.kind == "blob":
        download_url = signed(of, f"https://{RAW}/{of.name}/{quote(ref)}/{path}")
    return {
        "name": entry.path.rpartition("/")[2],
        "path": entry.path,
        "sha": entry.id,
        "size": entry.size,
        "url": url,
        "html_url": html_url,
        "git_url": git_url,
        "download_url": download_url,
        "type": {FOLDER: "dir", LINK: "symlink"}.get(entry.mode, "file"),
        "_links": {"self": url, "git": git_url, "html": html_url},
    }


def encoded(data: bytes) -> str:
    """Base64 in lines of 60 characters, as GitHub writes it."""
    text = base64.b64encode(data).decode()
    return "".join(f"{text[start : start + 60]}\n" for start in range(0, len(text), 60))


def person(who: Person) -> Json:
    return {"name": who.name, "email": who.email, "date": date(who.time)}


def git_commit(of: Repository, commit: Commit) -> Json:
    return {
        "sha": commit.id,
        "node_id": node_id("Commit", commit.id),
        "url": f"{api_url(of)}/git/commits/{commit.id}",
        "html_url": f"{web_url(of)}/commit/{commit.id}",
        "author": person(commit.author),
        "committer": person(commit.committer),
        "tree": {"sha": commit.tree, "url": f"{api_url(of)}/git/trees/{commit.tree}"},
        "message": commit.message,
        "parents": _parents(of, commit, "git/commits"),
        "verification": UNSIGNED,
    }


def commit(of: Repository, found: Commit) -> Json:
    inner = git_commit(of, found)
    kept = ("author", "committer", "message", "tree", "url", "verification")
    return {
        "sha": found.id,
        "node_id": inner["node_id"],
        "commit": {key: inner[key] for key in kept} | {"comment_count": 0},
        "url": f"{api_url(of)}/commits/{found.id}",
        "html_url": inner["html_url"],
        "comments_url": f"{api_url(of)}/commits/{found.id}/comments",
        "author": None,
        "committer": None,
        "parents": _parents(of, found, "commits"),
    }


def _parents(of: Repository, commit: Commit, route: str) -> list[Json]:
    parents = []
    for parent in commit.parents:
        url = f"{api_url(of)}/{route}/{parent}"
        parents.append({"sha": parent, "url": url, "html_url": f"{web_url(of)}/commit/{parent}"})
    return parents


def git_object(of: Repository, kind: str, object_id: str) -> Json:
    return {"sha": object_id, "type": kind, "url": f"{api_url(of)}/git/{kind}s/{object_id}"}


def ref(of: Repository, found: Ref) -> Json:
    return {
        "ref": found.name,
        "node_id": node_id("Ref", f"{of.id}:{found.name}"),
        "url": f"{api_url(of)}/git/{quote(found.name)}",
        "object": git_object(of, found.kind, found.id),
    }


def named_commit(of: Repository, found: Ref) -> Json:
    """What a listed branch and a listed tag share."""
    target = {"sha": found.commit, "url": f"{api_url(of)}/commits/{found.commit}"}
    return {"name": found.name.split("/", 2)[2], "commit": target}


def tag(of: Repository, found: Ref) -> Json:
    return named_commit(of, found) | {
        "zipball_url": f"{api_url(of)}/zipball/{quote(found.name)}",
        "tarball_url": f"{api_url(of)}/tarball/{quote(found.name)}",
        "node_id": node_id("Ref", f"{of.id}:{found.name}"),
    }


def release(of: Repository, found: Release) -> Json:
    url = f"{api_url(of)}/releases/{found.id}"
    tag_name = quote(found.tag_name)
    return {
        "url": url,
        "assets_url": f"{url}/assets",
        "upload_url": f"https://{UPLOADS}/repos/{of.name}/releases/{found.id}/assets{{?name,label}}",
        "html_url": f"{web_url(of)}/releases/tag/{tag_name}",
        "id": found.id,
        "author": user(),
        "node_id": node_id("Release", found.id),
        "tag_name": found.tag_name,
        "target_commitish": found.target_commitish,
        "name": found.name,
        "draft": found.draft,
        "immutable": False,
        "prerelease": found.prerelease,
        "created_at": date(FIRST_COMMIT_TIME + found.id),
        "published_at": None if found.draft else date(FIRST_COMMIT_TIME + found.id),
        "assets": [asset(of, found, each) for each in found.assets],
        "tarball_url": None if found.draft else f"{api_url(of)}/tarball/{tag_name}",
        "zipball_url": None if found.draft else f"{api_url(of)}/zipball/{tag_name}",
        "body": found.body,
    }


def asset(of: Repository, within: Release, found: Asset) -> Json:
    download = f"{web_url(of)}/releases/download/{quote(within.tag_name)}/{quote(found.name)}"
    return {
        "url": f"{api_url(of)}/releases/assets/{found.id}",
        "id": found.id,
        "node_id": node_id("ReleaseAsset", found.id),
        "name": found.name,
        "label": found.label,
        "uploader": user(),
        "content_type": found.content_type,
        "state": "uploaded",
        "size": found.path.stat().st_size,
        "digest": f"sha256:{found.sha256}",
        "download_count": found.downloads,
        "created_at": date(FIRST_COMMIT_TIME + found.id),
        "updated_at": date(FIRST_COMMIT_TIME + found.id),
        "browser_download_url": download,
    }
