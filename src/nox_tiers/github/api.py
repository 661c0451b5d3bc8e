"""The REST routes that are derived from a repository's git objects."""

import base64
import binascii
import posixpath
from email.utils import parseaddr
from functools import partial
from typing import Any
from urllib.parse import quote

from werkzeug.wrappers import Response

from . import API, documents
from .calls import Call, as_json, created, route
from .documents import Json, api_url, web_url
from .git import FILE, FOLDER, LINK, SUBMODULE, Change, Entry, GitError, Person, Ref
from .state import Refusal, Repository, invalid, not_found

REPOSITORY = "/repos/<owner>/<repo>"
_MAX_INLINE_BYTES = 2**20  # GitHub leaves the content of a larger file out of its JSON
_MAX_LISTED = 1000
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "T": "changed"}


@route("GET", API, "/user")
def _user(call: Call) -> Json:
    if not call.signed_in:
        raise Refusal(401, "Requires authentication")
    return documents.profile()


@route("GET", API, REPOSITORY)
def _repository(call: Call) -> Json:
    return documents.repository(call.repository, signed_in=call.signed_in)


# Contents


@route("GET", API, f"{REPOSITORY}/contents/", path="")
@route("GET", API, f"{REPOSITORY}/contents/<path:path>")
def _contents(call: Call, path: str) -> Any:
    repository = call.repository
    ref, commit = _chosen_commit(call)
    path = path.strip("/")
    entry = Entry(FOLDER, "tree", commit, 0, "")
    if path:
        entry = repository.git.entry(commit, path) or not_found()
    if entry.mode != FOLDER:
        return _file(call, entry, ref, commit)
    items = []
    for each in repository.git.entries(entry.id)[:_MAX_LISTED]:
        inside = each._replace(path=posixpath.join(path, each.path))
        items.append(documents.content(repository, inside, ref))
    if call.wants("object"):
        return documents.content(repository, entry, ref) | {"entries": items}
    return items


@route("GET", API, f"{REPOSITORY}/readme")
def _readme(call: Call) -> Any:
    ref, commit = _chosen_commit(call)
    for folder in (".github/", "./", "docs/"):
        for entry in call.repository.git.entries(commit, "--", folder):
            name = posixpath.basename(entry.path)
            if entry.kind == "blob" and name.lower().partition(".")[0] == "readme":
                return _file(call, entry, ref, commit)
    raise Refusal(404, "Not Found")


def _chosen_commit(call: Call) -> tuple[str, str]:
    ref = call.args.get("ref") or call.repository.default_branch
    commit = call.repository.commit_id(ref)
    if not commit:
        raise Refusal(404, f"No commit found for the ref {ref}")
    return ref, commit


def _file(call: Call, entry: Entry, ref: str, commit: str) -> Any:
    repository = call.repository
    git = repository.git
    if entry.mode == SUBMODULE:
        url = _submodule_url(repository, commit, entry.path)
        details = {"type": "submodule", "submodule_git_url": url}
        return documents.content(repository, entry, ref) | details
    if entry.mode == LINK:  # GitHub follows a link to a file in the repository
        target = git.blob(entry.id).decode(errors="replace")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), target))
        linked = git.entry(commit, path)
        if not linked or linked.kind != "blob" or linked.mode == LINK:
            return documents.content(repository, entry, ref) | {"target": target}
        entry = linked
    if call.wants("raw"):
        return _raw(git.blob(entry.id))
    inline = {"content": "", "encoding": "none"}
    if entry.size <= _MAX_INLINE_BYTES:
        inline = {"content": documents.encoded(git.blob(entry.id)), "encoding": "base64"}
    return documents.content(repository, entry, ref) | inline


def _submodule_url(repository: Repository, commit: str, path: str) -> str:
    try:
        listed = repository.git.text("config", "-z", f"--blob={commit}:.gitmodules", "--list")
    except GitError:
        return ""
    settings = dict(item.partition("\n")[::2] for item in listed.split("\0"))
    for key, value in settings.items():
        if key.endswith(".path") and value == path:
            return settings.get(key.removesuffix("path") + "url", "")
    return ""


def _raw(data: bytes) -> Response:
    return Response(data, content_type="application/vnd.github.v3.raw; charset=utf-8")


@route("PUT DELETE", API, f"{REPOSITORY}/contents/<path:path>")
def _change_file(call: Call, path: str) -> Response:
    repository = call.repository
    git = repository.git
    given = call.fields("Commit", message=str, content=str, sha=str, branch=str)
    branch = given.get("branch", repository.default_branch)
    parent = git.find(f"refs/heads/{branch}")
    if not parent and (git.refs() or branch != repository.default_branch):
        raise Refusal(404, f"Branch {branch} not found")
    if "\0" in path or {"", ".", "..", ".git"} & set(path.split("/")):
        invalid("Commit", "path", "invalid")
    old = git.entry(parent, path) if parent else None
    is_removal = call.method == "DELETE"
    if is_removal and not old:
        not_found()
    for key, is_needed in (("message", True), ("content", not is_removal), ("sha", bool(old))):
        if is_needed and key not in given:
            raise Refusal(422, f'Invalid request.\n\n"{key}" wasn\'t supplied.')
    if old and (old.id != given["sha"] or old.kind != "blob"):
        raise Refusal(409, f"{path} does not match {given['sha']}")
    try:
        content = None if is_removal else base64.b64decode(given["content"])
    except (binascii.Error, ValueError):
        raise Refusal(422, "content is not valid Base64") from None
    change = Change(path, content, old.mode if old else FILE)
    commit = git.commit(branch, parent, [change], given["message"], git.next_time(parent))
    new = git.entry(commit, path)
    answer = {
        "content": documents.content(repository, new, branch) if new else None,
        "commit": documents.git_commit(repository, git.commits("-1", commit)[0]),
    }
    return as_json(answer, 200 if old else 201)


# Commits


@route("GET", API, f"{REPOSITORY}/commits")
def _commits(call: Call) -> Response:
    repository = call.repository
    if not repository.git.refs():
        raise Refusal(409, "Git Repository is empty.")
    selection = [repository.commit_id(call.args.get("sha")) or not_found()]
    for key in ("since", "until", "author", "committer"):
        if call.args.get(key):
            selection += ["--fixed-strings", f"--{key}={call.args[key]}"]
    if call.args.get("path", "").strip("/"):
        selection += ["--", call.args["path"].strip("/")]
    start, size = call.window
    found = repository.git.commits(f"--skip={start}", f"--max-count={size}", *selection)
    total = int(repository.git.text("rev-list", "--count", *selection))
    return call.linked([documents.commit(repository, each) for each in found], total)


@route("GET", API, f"{REPOSITORY}/commits/<path:ref>")
def _commit(call: Call, ref: str) -> Any:
    repository = call.repository
    commit_id = repository.commit_id(ref)
    if not commit_id:
        if "/" in ref and repository.commit_id(ref.rpartition("/")[0]):
            raise NotImplementedError  # a route below a commit, such as its statuses
        raise Refusal(422, f"No commit found for SHA: {ref}")
    if call.wants("sha"):
        return Response(commit_id, content_type="application/vnd.github.v3.sha; charset=utf-8")
    [commit] = repository.git.commits("-1", commit_id)
    files = _changed_files(repository, commit.parents[:1], commit_id)
    stats = {key: sum(file[key] for file in files) for key in ("additions", "deletions")}
    stats["total"] = stats["additions"] + stats["deletions"]
    return documents.commit(repository, commit) | {"stats": stats, "files": files}


@route("GET", API, f"{REPOSITORY}/compare/<path:pair>")
def _compare(call: Call, pair: str) -> Json:
    repository = call.repository
    git = repository.git
    first, _, second = pair.partition("...")
    base = git.find(first) or not_found()
    head = git.find(second) or not_found()
    try:
        fork = git.text("merge-base", base, head)
    except GitError:
        raise Refusal(404, f"No common ancestor between {first} and {second}.") from None
    ahead = git.commits("--reverse", f"{base}..{head}")
    behind = int(git.text("rev-list", "--count", f"{head}..{base}"))
    status = "behind" if behind else "identical"
    if ahead:
        status = "diverged" if behind else "ahead"
    start = 0
    size = 250
    if "page" in call.args or "per_page" in call.args:
        start, size = call.window
    page = f"{web_url(repository)}/compare/{quote(pair)}"
    return {
        "url": f"{api_url(repository)}/compare/{quote(pair)}",
        "html_url": page,
        "permalink_url": f"{web_url(repository)}/compare/{base}...{head}",
        "diff_url": f"{page}.diff",
        "patch_url": f"{page}.patch",
        "base_commit": documents.commit(repository, git.commits("-1", base)[0]),
        "merge_base_commit": documents.commit(repository, git.commits("-1", fork)[0]),
        "status": status,
        "ahead_by": len(ahead),
        "behind_by": behind,
        "total_commits": len(ahead),
        "commits": [documents.commit(repository, each) for each in ahead[start : start + size]],
        "files": _changed_files(repository, [fork], head),
    }


def _changed_files(repository: Repository, base: list[str], commit: str) -> list[Json]:
    options = ["-r", "-z", "--root", "--no-commit-id", "--raw", "--numstat"]
    words = repository.git.text("diff-tree", *options, *base, commit).split("\0")[:-1]
    count = len(words) // 3  # two words of --raw for each file, and then one of --numstat
    files = []
    for index in range(count):
        *_, old, new, letter = words[2 * index].split()
        added, removed, path = words[2 * count + index].split("\t", 2)
        additions = int(added.replace("-", "0"))  # a binary file has no lines
        deletions = int(removed.replace("-", "0"))
        file = {
            "sha": old if letter == "D" else new,
            "filename": path,
            "status": _STATUSES[letter],
            "additions": additions,
            "deletions": deletions,
            "changes": additions + deletions,
            "blob_url": f"{web_url(repository)}/blob/{commit}/{quote(path)}",
            "raw_url": f"{web_url(repository)}/raw/{commit}/{quote(path)}",
            "contents_url": f"{api_url(repository)}/contents/{quote(path)}?ref={commit}",
        }
        files.append(file)
    return files


# Branches, tags and refs


def _refs(call: Call, prefix: str) -> list[Ref]:
    return [ref for ref in call.repository.git.refs() if ref.name.startswith(prefix)]


def _ref_named(call: Call, name: str) -> Ref | None:
    return {ref.name: ref for ref in call.repository.git.refs()}.get(name)


@route("GET", API, f"{REPOSITORY}/branches")
def _branches(call: Call) -> Response:
    def describe(ref: Ref) -> Json:
        return documents.named_commit(call.repository, ref) | {"protected": False}

    return call.page(_refs(call, "refs/heads/"), describe)


@route("GET", API, f"{REPOSITORY}/branches/<path:name>")
def _branch(call: Call, name: str) -> Json:
    repository = call.repository
    ref = _ref_named(call, f"refs/heads/{name}")
    if not ref:
        if {"protection", "rename"} & set(name.split("/")[1:]):
            raise NotImplementedError
        raise Refusal(404, "Branch not found")
    url = f"{api_url(repository)}/branches/{quote(name)}"
    return {
        "name": name,
        "commit": documents.commit(repository, repository.git.commits("-1", ref.id)[0]),
        "_links": {"self": url, "html": f"{web_url(repository)}/tree/{quote(name)}"},
        "protected": False,
        "protection": {"enabled": False},
        "protection_url": f"{url}/protection",
    }


@route("GET", API, f"{REPOSITORY}/tags")
def _tags(call: Call) -> Response:
    """GitHub lists the highest version first."""
    order = call.repository.git.text("tag", "--sort=-version:refname").splitlines()
    refs = {ref.name: ref for ref in _refs(call, "refs/tags/")}
    tags = [refs[f"refs/tags/{name}"] for name in order]
    return call.page(tags, partial(documents.tag, call.repository))


@route("GET", API, f"{REPOSITORY}/git/ref/<path:name>")
def _ref(call: Call, name: str) -> Json:
    return documents.ref(call.repository, _ref_named(call, f"refs/{name}") or not_found())


@route("GET", API, f"{REPOSITORY}/git/matching-refs/", prefix="")
@route("GET", API, f"{REPOSITORY}/git/matching-refs/<path:prefix>")
def _matching_refs(call: Call, prefix: str) -> list[Json]:
    return [documents.ref(call.repository, ref) for ref in _refs(call, f"refs/{prefix}")]


@route("GET", API, f"{REPOSITORY}/git/refs/", prefix="")
@route("GET", API, f"{REPOSITORY}/git/refs/<path:prefix>")
def _ref_or_refs(call: Call, prefix: str) -> Any:
    """The older route, which GitHub still serves: one ref, or else all that start so."""
    exact = _ref_named(call, f"refs/{prefix}")
    if exact:
        return documents.ref(call.repository, exact)
    refs = _refs(call, f"refs/{prefix}") or not_found()
    return call.page(refs, partial(documents.ref, call.repository))


@route("POST", API, f"{REPOSITORY}/git/refs")
def _create_ref(call: Call) -> Response:
    given = call.fields("Reference", ref=str, sha=str)
    name = given.get("ref", "")
    if _ref_named(call, name):
        raise Refusal(422, "Reference already exists")
    return created(_set_ref(call, name, given.get("sha", "")))


@route("PATCH DELETE", API, f"{REPOSITORY}/git/refs/<path:name>")
def _change_ref(call: Call, name: str) -> Any:
    git = call.repository.git
    ref = _ref_named(call, f"refs/{name}")
    if not ref:
        raise Refusal(422, "Reference does not exist")
    if call.method == "DELETE":
        git.run("update-ref", "-d", ref.name)
        return Response(status=204)
    given = call.fields("Reference", sha=str, force=bool)
    target = git.find(given.get("sha", ""))
    if target and not given.get("force") and git.text("rev-list", "-1", f"{target}..{ref.id}"):
        raise Refusal(422, "Update is not a fast forward")
    return _set_ref(call, ref.name, given.get("sha", ""))


def _set_ref(call: Call, name: str, sha: str) -> Json:
    git = call.repository.git
    if git.find(sha, "object") != sha:
        raise Refusal(422, "Object does not exist")
    if not name.startswith("refs/") or name.count("/") < 2:
        raise Refusal(422, "Reference name must start with 'refs/' and have at least two slashes.")
    try:
        git.run("update-ref", name, sha)
    except GitError:
        raise Refusal(422, f"{name} is not a valid ref name.") from None
    return _ref(call, name.removeprefix("refs/"))


# Git objects


@route("GET", API, f"{REPOSITORY}/git/commits/<sha>")
def _git_commit(call: Call, sha: str) -> Json:
    git = call.repository.git
    return documents.git_commit(call.repository, git.commits("-1", git.find(sha) or not_found())[0])


@route("GET", API, f"{REPOSITORY}/git/trees/<path:name>")
def _tree(call: Call, name: str) -> Json:
    repository = call.repository
    git = repository.git
    revision, _, path = name.partition(":")
    tree = git.find(revision, "tree") or not_found()
    sha = git.find(revision) or tree  # asked for a branch, GitHub gives its commit's id
    if path:
        entry = git.entry(tree, path.strip("/"))
        if not entry or entry.mode != FOLDER:
            not_found()
        sha = tree = entry.id
    items = []
    for entry in git.entries(*(["-r", "-t"] if "recursive" in call.args else []), tree):
        item: Json = {"path": entry.path, "mode": entry.mode, "type": entry.kind, "sha": entry.id}
        if entry.kind == "blob":
            item["size"] = entry.size
        if entry.mode != SUBMODULE:
            item["url"] = f"{api_url(repository)}/git/{entry.kind}s/{entry.id}"
        items.append(item)
    url = f"{api_url(repository)}/git/trees/{sha}"
    return {"sha": sha, "url": url, "tree": items, "truncated": False}


@route("GET", API, f"{REPOSITORY}/git/blobs/<sha>")
def _blob(call: Call, sha: str) -> Any:
    git = call.repository.git
    data = git.blob(git.find(sha, "blob") or not_found())
    if call.wants("raw"):
        return _raw(data)
    return {
        "sha": sha,
        "node_id": documents.node_id("Blob", sha),
        "size": len(data),
        "url": f"{api_url(call.repository)}/git/blobs/{sha}",
        "content": documents.encoded(data),
        "encoding": "base64",
    }


@route("GET", API, f"{REPOSITORY}/git/tags/<sha>")
def _annotated_tag(call: Call, sha: str) -> Json:
    repository = call.repository
    text = repository.git.text("cat-file", "tag", repository.git.find(sha, "tag") or not_found())
    head, _, message = text.partition("\n\n")
    fields = dict(line.partition(" ")[::2] for line in head.splitlines())
    address, time, _ = fields.get("tagger", "<> 0 +0000").rsplit(" ", 2)
    return {
        "node_id": documents.node_id("Tag", sha),
        "sha": sha,
        "url": f"{api_url(repository)}/git/tags/{sha}",
        "tagger": documents.person(Person(*parseaddr(address), int(time))),
        "object": documents.git_object(repository, fields["type"], fields["object"]),
        "tag": fields["tag"],
        "message": f"{message}\n",
        "verification": documents.UNSIGNED,
    }
