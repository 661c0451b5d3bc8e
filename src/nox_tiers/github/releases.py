"""Releases and their assets: the REST routes, uploads and downloads."""

import hashlib
import shutil
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from werkzeug.utils import send_file
from werkzeug.wrappers import Response

from . import API, ASSETS, UPLOADS, WEB, documents
from .calls import Call, created, moved, route
from .documents import Json, web_url
from .state import Asset, Refusal, Release, invalid, not_found

_RELEASES = "/repos/<owner>/<repo>/releases"
_FIELDS = {
    "tag_name": str,
    "target_commitish": str,
    "name": str,
    "body": str,
    "draft": bool,
    "prerelease": bool,
    "make_latest": str,
}


def _visible(call: Call) -> list[Release]:
    return [each for each in call.repository.releases if call.signed_in or not each.draft]


def _release(call: Call, number: int) -> Release:
    return {each.id: each for each in _visible(call)}.get(number) or not_found()


def _asset(call: Call, number: int) -> tuple[Release, Asset]:
    for release in _visible(call):
        for asset in release.assets:
            if asset.id == number:
                return release, asset
    raise Refusal(404, "Not Found")


@route("GET", API, _RELEASES)
def _list(call: Call) -> Response:
    return call.page(_visible(call), partial(documents.release, call.repository))


@route("GET", API, f"{_RELEASES}/latest")
def _latest(call: Call) -> Json:
    return documents.release(call.repository, call.repository.latest())


@route("GET", API, f"{_RELEASES}/tags/<path:tag>")
def _by_tag(call: Call, tag: str) -> Json:
    return documents.release(call.repository, call.repository.published(tag))


@route("GET", API, f"{_RELEASES}/<int:number>")
def _by_id(call: Call, number: int) -> Json:
    return documents.release(call.repository, _release(call, number))


@route("POST", API, _RELEASES)
def _create(call: Call) -> Response:
    repository = call.repository
    given = call.fields("Release", **_FIELDS)
    given.setdefault("target_commitish", repository.default_branch)
    if not given.get("tag_name"):
        invalid("Release", "tag_name", "missing_field")
    release = Release(call.state.next_id(), **given)
    _settle(call, release)
    repository.releases.insert(0, release)
    return created(documents.release(repository, release))


@route("PATCH", API, f"{_RELEASES}/<int:number>")
def _edit(call: Call, number: int) -> Json:
    releases = call.repository.releases
    old = _release(call, number)
    new = replace(old, **call.fields("Release", **_FIELDS))
    _settle(call, new)
    releases[releases.index(old)] = new
    return documents.release(call.repository, new)


def _settle(call: Call, release: Release) -> None:
    """A draft needs no tag yet, and may share its tag's name with others."""
    if release.draft:
        return
    for other in call.repository.releases:
        if other.tag_name == release.tag_name and other.id != release.id and not other.draft:
            invalid("Release", "tag_name", "already_exists")
    call.repository.publish(release)


@route("DELETE", API, f"{_RELEASES}/<int:number>")
def _delete(call: Call, number: int) -> Response:
    call.repository.releases.remove(_release(call, number))
    return Response(status=204)


@route("GET", API, f"{_RELEASES}/<int:number>/assets")
def _assets(call: Call, number: int) -> Response:
    release = _release(call, number)
    return call.page(release.assets, partial(documents.asset, call.repository, release))


@route("POST", UPLOADS, f"{_RELEASES}/<int:number>/assets")
def _upload(call: Call, number: int) -> Response:
    asset_id = call.state.next_id()
    path = call.repository.git.path / f"asset-{asset_id}"
    with path.open("w+b") as file:
        shutil.copyfileobj(call.stream, file, 2**20)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    asset = Asset(asset_id, call.args.get("name", ""), path, sha256, label=call.args.get("label"))
    asset.content_type = call.mimetype or asset.content_type
    with call.state.lock:
        release = _release(call, number)
        _check_name(release, asset.name)
        release.assets.append(asset)
    return created(documents.asset(call.repository, release, asset))


def _check_name(release: Release, name: str) -> None:
    if not name or "/" in name or not name.isprintable():
        invalid("ReleaseAsset", "name", "invalid")
    if any(asset.name == name for asset in release.assets):
        invalid("ReleaseAsset", "name", "already_exists")


@route("GET PATCH DELETE", API, f"{_RELEASES}/assets/<int:number>")
def _one_asset(call: Call, number: int) -> Any:
    release, asset = _asset(call, number)
    if call.method == "DELETE":
        release.assets.remove(asset)
        return Response(status=204)
    if call.method == "PATCH":
        given = call.fields("ReleaseAsset", name=str, label=str)
        if given.get("name", asset.name) != asset.name:
            _check_name(release, given["name"])
            asset.name = given["name"]
        asset.label = given.get("label", asset.label)
    elif "application/octet-stream" in call.accept_mimetypes.values():
        return _to_storage(call, asset)
    return documents.asset(call.repository, release, asset)


@route("GET", WEB, "/<owner>/<repo>/releases/latest")
def _latest_page(call: Call) -> Response:
    """Install scripts read the newest tag from this redirection."""
    tag = quote(call.repository.latest().tag_name)
    return moved(f"{web_url(call.repository)}/releases/tag/{tag}")


@route("GET", WEB, "/<owner>/<repo>/releases/tag/<path:tag>")
def _page(call: Call, tag: str) -> Response:
    return Response(f"Release {call.repository.published(tag).tag_name}\n")


@route("GET", WEB, "/<owner>/<repo>/releases/latest/download/<name>")
def _latest_download(call: Call, name: str) -> Response:
    tag = quote(call.repository.latest().tag_name)
    return moved(f"{web_url(call.repository)}/releases/download/{tag}/{quote(name)}")


@route("GET", WEB, "/<owner>/<repo>/releases/download/<path:tag>/<name>")
def _download(call: Call, tag: str, name: str) -> Response:
    if call.repository.private:  # GitHub serves those only through the API, even with a token
        not_found()
    assets = {asset.name: asset for asset in call.repository.published(tag).assets}
    return _to_storage(call, assets.get(name) or not_found())


def _to_storage(call: Call, asset: Asset) -> Response:
    url = f"https://{ASSETS}/{call.repository.name}/{asset.id}/{quote(asset.name)}"
    return moved(documents.signed(call.repository, url))


@route("GET", ASSETS, "/<owner>/<repo>/<int:number>/<name>")
def _stored(call: Call, number: int, name: str) -> Response:
    call.signed_in = True  # whoever has the link may read a draft's asset
    _, asset = _asset(call, number)
    asset.downloads += 1
    kind = "application/octet-stream"
    return send_file(asset.path, call.environ, kind, True, asset.name, etag=asset.sha256)
