"""Exact IDs in the JSON that a project's views send."""

import gzip
import io
import re
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.utils.deprecation import MiddlewareMixin
from django.utils.module_loading import import_string
from django.utils.text import compress_string

from .core.text import MAX_SAFE_INTEGER

__all__ = ["SnowflakeJSONMiddleware", "keep_json_numbers"]

View = TypeVar("View", bound=Callable[..., object])

_JSON_TYPE = re.compile(r"(application|text)/([^;]+\+)?json\s*(;|$)", re.IGNORECASE)
# The large numbers in a schema are limits, and a limit in quotes makes it invalid.
_SCHEMA_TYPE = re.compile(r"application/((vnd\.oai\.)?openapi|schema)\+json", re.IGNORECASE)
_SCHEMA_START = re.compile(rb'\s*\{\s*"(openapi|swagger)"\s*:\s*"[0-9]\.')
_DIGITS = len(str(MAX_SAFE_INTEGER))
# Turns each digit into a zero, and each byte that can stand before a number into a space.
_OUTLINE = bytes.maketrans(b"123456789:,[-\t\n\r", b"0" * 9 + b" " * 7)
# What json_script writes. It escapes every "<" in the JSON.
_JSON_SCRIPT = re.compile(
    rb'(<script (?:id="[^"]*" )?type="application/json">)([^<]*)(?=</script>)'
)
_LONG = rb"-?[0-9]{%d,}+(?![.eE+-])" % _DIGITS
# Whole strings and numbers up to the next long integer, and then that, or else the end. Nothing is
# read twice, even if a string never ends. Before Python 3.11.5, the repetition would run past a
# lookahead that failed, were it not for its empty last branch.
_TO_NEXT = re.compile(
    rb'((?:[^"0-9-]++|"(?:[^"\\]++|\\.)*+"?|(?!%s)[0-9-][0-9.eE+-]*+|)*+)(-?[0-9]++)?' % _LONG,
    re.DOTALL,
)


def keep_json_numbers(view: View) -> View:
    """Exempt a view, or its class or method, from SnowflakeJSONMiddleware."""
    if isinstance(view, type) and not hasattr(view, "as_view"):
        raise TypeError(f"{view.__name__} is not a view class. Put keep_json_numbers on its views.")
    cast("Any", view).keep_json_numbers = True
    if isinstance(view, type):
        return view

    # The middleware cannot see a method, or a function below @api_view, but it sees the response.
    def exempt(*args: object, **kwargs: object) -> object:
        return _kept(view(*args, **kwargs))

    async def exempt_async(*args: object, **kwargs: object) -> object:
        return _kept(await cast("Any", view)(*args, **kwargs))

    return cast("View", wraps(view)(exempt_async if iscoroutinefunction(view) else exempt))


def _kept(response: object) -> object:
    if not isinstance(response, HttpResponseBase):
        raise TypeError(
            f"keep_json_numbers needs a response, and got {type(response).__name__}. Put it on "
            "the view that makes the response."
        )
    vars(response)["keep_json_numbers"] = True
    return response


class SnowflakeJSONMiddleware(MiddlewareMixin):
    """Puts quotes around each integer that JavaScript would round, in JSON and in json_script."""

    async def __acall__(self, request: HttpRequest) -> HttpResponseBase:
        # The base class would change to another thread, which takes longer than the work does.
        response = await cast("Awaitable[HttpResponseBase]", self.get_response(request))
        return self.process_response(request, response)

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        rewrite = _rewriter_for(response.get("Content-Type", ""))
        if (
            rewrite is None
            or not isinstance(response, HttpResponse)
            or response.get("Content-Encoding", "gzip") != "gzip"
            or "Content-Range" in response
            or _keeps_numbers(request, response)
        ):
            return response
        is_compressed = "Content-Encoding" in response
        try:
            before = gzip.decompress(response.content) if is_compressed else response.content
        except (EOFError, gzip.BadGzipFile, zlib.error):  # No client can read it either.
            return response
        body = rewrite(before)
        if body != before:
            if is_compressed:
                body = compress_string(body, max_random_bytes=GZipMiddleware.max_random_bytes)
            # An ETag stays as it is, as on a 304. One body always becomes the same text.
            response.content = body
            if "Content-Length" in response:
                response["Content-Length"] = len(body)
        return response


def has_json_middleware() -> bool:
    """Return True if MIDDLEWARE has this class, or a subclass of it."""
    for path in settings.MIDDLEWARE:
        with suppress(ImportError):  # Django reports that as the server starts.
            if SnowflakeJSONMiddleware in getattr(import_string(path), "__mro__", ()):
                return True
    return False


def _rewriter_for(content_type: str) -> Callable[[bytes], bytes] | None:
    if content_type.lower().startswith(("text/html", "application/xhtml+xml")):
        return _quote_in_json_scripts
    is_data = _JSON_TYPE.match(content_type) and not _SCHEMA_TYPE.match(content_type)
    return _quote_large_integers if is_data else None


def _keeps_numbers(request: HttpRequest, response: HttpResponse) -> bool:
    view = getattr(request.resolver_match, "func", None)
    exempting = (response, view, getattr(view, "view_class", None), getattr(view, "cls", None))
    return any(getattr(each, "keep_json_numbers", False) for each in exempting)


def _quote_in_json_scripts(page: bytes) -> bytes:
    return _JSON_SCRIPT.sub(lambda script: script[1] + _quote_large_integers(script[2]), page)


def _quote_large_integers(body: bytes) -> bytes:
    # Most bodies have their IDs in strings already, and this one search shows it.
    if b" " + b"0" * _DIGITS not in b" " + body.translate(_OUTLINE) or _SCHEMA_START.match(body):
        return body
    result = io.BytesIO()  # A list of the pieces would need many times the body's memory.
    for before, number in map(re.Match.groups, _TO_NEXT.finditer(body)):
        result.write(before)
        if number:
            is_exact = len(number) <= _DIGITS + 1 and abs(int(number)) <= MAX_SAFE_INTEGER
            result.write(number if is_exact else b'"%s"' % number)
    return result.getvalue()
