"""One request, the table of routes, and the forms of an answer that all routes share."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlencode

from werkzeug.routing import Map, Rule
from werkzeug.wrappers import Request, Response

from .state import Refusal, Repository, State, invalid

ROUTES = Map(host_matching=True, strict_slashes=False, merge_slashes=False, redirect_defaults=False)
_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_Item = TypeVar("_Item")


def route(methods: str, host: str, path: str, /, **defaults: Any) -> Callable[[_Handler], _Handler]:
    """The handler gets the call, and the path's parts. It returns a Response, or data for JSON."""

    def register(handler: _Handler) -> _Handler:
        rule = Rule(path, host=host, methods=methods.split(), endpoint=handler, defaults=defaults)
        ROUTES.add(rule)
        return handler

    return register


class Call(Request):
    state: State
    repository: Repository
    """The one that the path names."""
    signed_in = False

    @cached_property
    def token(self) -> str | None:
        """The token that it carries, valid or not."""
        given = self.authorization
        if not given:
            return None
        if given.type != "basic":
            return given.token
        if given.password in ("", "x-oauth-basic"):
            return given.username
        return given.password

    def wants(self, media: str) -> bool:
        """Whether it accepts a form such as `application/vnd.github.v3.raw`."""
        for value in self.accept_mimetypes.values():
            name = value.partition(";")[0].removesuffix("+json")
            if name.startswith("application/vnd.github") and name.endswith(f".{media}"):
                return True
        return False

    def fields(self, resource: str, **types: type) -> dict[str, Any]:
        """Those of the JSON body's fields that are named here and set."""
        body = self.get_json(force=True, silent=True)
        if not isinstance(body, dict):
            raise Refusal(400, "Problems parsing JSON")
        found = {key: body[key] for key in types if body.get(key) is not None}
        for key, value in found.items():
            if not isinstance(value, types[key]) or "\0" in str(value):
                invalid(resource, key, "invalid")
        return found

    @property
    def window(self) -> tuple[int, int]:
        """How many items come before the page that it asks for, and how many a page holds."""
        size = self.args.get("per_page", 30, type=int)
        size = min(size, 100) if size > 0 else 30
        page = min(max(self.args.get("page", 1, type=int), 1), 10**6)
        return (page - 1) * size, size

    def page(self, items: Sequence[_Item], describe: Callable[[_Item], Any]) -> Response:
        start, size = self.window
        return self.linked([describe(item) for item in items[start : start + size]], len(items))

    def linked(self, page: list[Any], total: int) -> Response:
        """One page, with the Link header that leads to the others."""
        start, size = self.window
        number = start // size + 1
        last = max(1, -(-total // size))
        pages = {}
        if number > 1:
            pages["prev"] = number - 1
        if number < last:
            pages["next"] = number + 1
            pages["last"] = last
        if number > 1:
            pages["first"] = 1
        links = []
        for relation, other in pages.items():
            query = urlencode(self.args.to_dict() | {"page": other})
            links.append(f'<{self.base_url}?{query}>; rel="{relation}"')
        response = as_json(page)
        if links:
            response.headers["Link"] = ", ".join(links)
        return response


def as_json(data: Any, status: int = 200) -> Response:
    """GitHub indents its answers, and install scripts rely on that when they use grep."""
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return Response(text, status, content_type="application/json; charset=utf-8")


def created(data: dict[str, Any]) -> Response:
    response = as_json(data, 201)
    response.headers["Location"] = data["url"]
    return response


def moved(url: str) -> Response:
    return Response(status=302, headers={"Location": url}, content_type="text/html;charset=utf-8")
