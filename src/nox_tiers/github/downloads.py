"""What git itself answers: clones, pushes, raw files and archives."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from http.client import parse_headers
from io import BufferedReader
from typing import IO, cast
from urllib.parse import quote

from werkzeug.wrappers import Response

from . import API, ARCHIVES, RAW, WEB
from .calls import Call, moved, route
from .documents import signed
from .git import Git
from .state import Refusal, not_found

_CHUNK_BYTES = 2**20
_GIT_HEADERS = ("CONTENT_TYPE", "HTTP_GIT_PROTOCOL", "HTTP_CONTENT_ENCODING")
_CGI = ("REQUEST_METHOD", "QUERY_STRING", *_GIT_HEADERS)
_ARCHIVE_TYPES = {"tar.gz": "application/x-gzip", "zip": "application/zip"}


@route("GET", WEB, "/<owner>/<repo>/info/refs", service="info/refs")
@route("POST", WEB, "/<owner>/<repo>/<any('git-upload-pack', 'git-receive-pack'):service>")
def smart_http(call: Call, service: str) -> Response:
    if "git-receive-pack" in (service, call.args.get("service")) and not call.signed_in:
        raise Refusal(401, "No anonymous write access.")
    git = call.repository.git
    env = {name: call.environ[name] for name in _CGI if name in call.environ}
    env |= {"GIT_PROJECT_ROOT": str(git.path.parent), "GIT_HTTP_EXPORT_ALL": "1"}
    env["PATH_INFO"] = f"/{git.path.name}/{service}"
    with tempfile.TemporaryFile(dir=call.state.folder) as body:
        shutil.copyfileobj(call.stream, body, _CHUNK_BYTES)
        body.seek(0)
        output, response = _streamed(git, ["http-backend"], env, body)
    for name, value in parse_headers(output).items():
        if name == "Status":
            response.status = value
        else:
            response.headers[name] = value
    return response


def _streamed(
    git: Git, args: list[str], env: dict[str, str], stdin: IO[bytes] | int = subprocess.DEVNULL
) -> tuple[BufferedReader, Response]:
    """git's output, and an answer whose body is all of it that has not been read by then."""
    argv = [git.program, *args]
    child = subprocess.Popen(
        argv, cwd=git.path, env=git.env | env, stdin=stdin, stdout=subprocess.PIPE
    )
    output = cast(BufferedReader, child.stdout)

    def body() -> Iterator[bytes]:
        while chunk := output.read1(_CHUNK_BYTES):
            yield chunk

    response = Response(body())
    response.call_on_close(output.close)  # git then ends at its next write
    response.call_on_close(child.wait)
    return output, response


@route("GET", WEB, "/<owner>/<repo>/raw/<path:place>")
def _to_raw(call: Call, place: str) -> Response:
    return moved(signed(call.repository, f"https://{RAW}/{call.repository.name}/{quote(place)}"))


@route("GET", RAW, "/<owner>/<repo>/<path:place>")
def _raw(call: Call, place: str) -> Response:
    """`place` is a ref and then a path, and each may hold slashes."""
    git = call.repository.git
    parts = place.split("/")
    for length in range(1, min(len(parts), 10)):
        commit = git.find("/".join(parts[:length]))
        entry = git.entry(commit, "/".join(parts[length:])) if commit else None
        if entry and entry.kind == "blob":
            data = git.blob(entry.id)
            kind = "application/octet-stream" if b"\0" in data[:8000] else "text/plain"
            return Response(data, mimetype=kind)
    raise Refusal(404, "Not Found")


@route("GET", API, "/repos/<owner>/<repo>/<any(tarball, zipball):kind>/", ref="")
@route("GET", API, "/repos/<owner>/<repo>/<any(tarball, zipball):kind>/<path:ref>")
def _api_archive(call: Call, kind: str, ref: str) -> Response:
    form = {"tarball": "legacy.tar.gz", "zipball": "legacy.zip"}[kind]
    return _to_archive(call, form, ref or call.repository.default_branch)


@route("GET", WEB, "/<owner>/<repo>/archive/<path:name>")
def _web_archive(call: Call, name: str) -> Response:
    for form in _ARCHIVE_TYPES:
        if name.endswith(f".{form}"):
            return _to_archive(call, form, name.removesuffix(f".{form}"))
    raise Refusal(404, "Not Found")


def _to_archive(call: Call, form: str, ref: str) -> Response:
    names = {each.name for each in call.repository.git.refs()}
    for full in (f"refs/tags/{ref}", f"refs/heads/{ref}"):
        if full in names:
            ref = full
    url = f"https://{ARCHIVES}/{call.repository.name}/{form}/{quote(ref)}"
    return moved(signed(call.repository, url))


@route("GET", ARCHIVES, "/<owner>/<repo>/<form>/<path:ref>")
def _archive(call: Call, form: str, ref: str) -> Response:
    owner, name = call.repository.name.split("/")
    commit = call.repository.commit_id(ref) or not_found()
    suffix = form.removeprefix("legacy.")
    if suffix not in _ARCHIVE_TYPES:
        not_found()
    if form.startswith("legacy."):
        folder = f"{owner}-{name}-{commit[:7]}"
    else:  # the tag v1.0 unpacks into NAME-1.0
        short = re.sub(r"^(refs/(heads|tags)/)?(v(?=\d))?", "", ref)
        folder = f"{name}-{short.replace('/', '-')}"
    args = ["archive", f"--format={suffix}", f"--prefix={folder}/", commit]
    _, response = _streamed(call.repository.git, args, {})
    response.content_type = _ARCHIVE_TYPES[suffix]
    response.headers.set("Content-Disposition", "attachment", filename=quote(f"{folder}.{suffix}"))
    response.set_etag(f"{commit}-{form}")
    return response
