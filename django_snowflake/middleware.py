"""Exact IDs in JSON from views that a project does not own."""

import re
from collections.abc import Callable
from typing import TypeVar

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from .core.text import MAX_SAFE_INTEGER

__all__ = ["SnowflakeJSONMiddleware", "keep_json_numbers"]

View = TypeVar("View", bound=Callable[..., object])

_JSON_TYPE = re.compile(r"(application|text)/([^;]+\+)?json\s*(;|$)", re.IGNORECASE)
_SAFE = b"%d" % MAX_SAFE_INTEGER
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# A whole string or a whole number. Nothing is read twice, even if a string never ends.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|-?([0-9][0-9.eE+-]*+)', re.DOTALL)


def keep_json_numbers(view: View) -> View:
    """Mark a view whose responses SnowflakeJSONMiddleware leaves alone."""
    view.keep_json_numbers = True  # type: ignore[attr-defined]
    return view


class SnowflakeJSONMiddleware(MiddlewareMixin):
    """Puts quotes around each integer in a JSON response that JavaScript would round."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> object:
        view = getattr(request.resolver_match, "func", None)
        if (
            not isinstance(response, HttpResponse)
            or not _JSON_TYPE.match(response.get("Content-Type", ""))
            or "Content-Encoding" in response
            or "Content-Range" in response
            or getattr(view, "keep_json_numbers", False)
            or b"0" * len(_SAFE) not in response.content.translate(_DIGITS_AS_ZEROS)
        ):
            return response
        if (body := _TOKEN.sub(_quoted, response.content)) != response.content:
            response.content = body
            if "Content-Length" in response:
                response["Content-Length"] = len(body)
            # A weak tag does not vouch for the bytes, and the view can still match it for a 304.
            if response.get("ETag", "").startswith('"'):
                response["ETag"] = f"W/{response['ETag']}"
        return response


def _quoted(token: re.Match[bytes]) -> bytes:
    digits = token[1] or b""
    too_large = digits.isdigit() and (len(digits), digits) > (len(_SAFE), _SAFE)
    return b'"%s"' % token[0] if too_large else token[0]
