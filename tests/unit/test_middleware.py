import asyncio
import gzip
import json
import tracemalloc

import pytest
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.middleware.gzip import GZipMiddleware
from django.middleware.http import ConditionalGetMiddleware
from django.urls import ResolverMatch
from django.utils.decorators import method_decorator
from django.utils.html import json_script
from django.views import View
from hypothesis import given
from hypothesis import strategies as st
from rest_framework.decorators import api_view
from rest_framework.viewsets import ViewSet

from django_snowflake.json import SnowflakeJSONEncoder
from django_snowflake.middleware import SnowflakeJSONMiddleware, keep_json_numbers

ID = 2136426524246990944
documents = st.recursive(
    st.integers() | st.integers(2**53 - 2, 2**53 + 1) | st.floats() | st.text('"\\ 1é') | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([f"{ID}", "\\", '"']), inner),
    max_leaves=12,
)


def through(response, request=None):
    return SnowflakeJSONMiddleware(lambda request: response)(request or HttpRequest())


@given(documents)
def test_it_agrees_with_the_encoder(document):
    expected = json.dumps([document, ID], cls=SnowflakeJSONEncoder)
    assert through(JsonResponse([document, ID], safe=False)).text == expected


def test_no_other_byte_changes():
    same = f'"a \\" {ID}", 1.10 ,\n0.{ID},{ID}.0,{ID}e2,1E-{ID},9007199254740991,"\\\\"'
    huge = "9" * 5000
    body = f"[{same},-{ID}, 9007199254740992,{huge}]"
    changed = through(HttpResponse(body, "application/vnd.api+json; charset=utf-8")).text
    assert changed == f'[{same},"-{ID}", "9007199254740992","{huge}"]'
    endless = f'[{ID},"' + '\\"' * 500_000
    assert through(HttpResponse(endless, "application/json")).text.startswith(f'["{ID}","\\"')


@pytest.mark.parametrize(
    "response",
    [
        HttpResponse(str(ID)),
        HttpResponse(str(ID), "application/jsonl"),
        HttpResponse(str(ID), "application/vnd.oai.openapi+json"),
        HttpResponse(str(ID), "application/schema+json"),
        JsonResponse({"openapi": "3.0.3", "maximum": ID}),
        StreamingHttpResponse([str(ID)], "application/json"),
        JsonResponse({"id": ID}, headers={"Content-Range": "bytes 0-26/99"}),
        HttpResponse(b" %d " % ID, "application/json", headers={"Content-Encoding": "br"}),
    ],
)
def test_what_passes_untouched(response):
    assert b'"%d"' % ID not in b"".join(through(response))


def test_a_view_can_opt_out(rf):
    request = rf.get("/")
    request.resolver_match = ResolverMatch(keep_json_numbers(lambda request: None), (), {})
    assert json.loads(through(JsonResponse({"id": ID}), request).text) == {"id": ID}


def test_every_kind_of_view_can_opt_out(rf):
    def answer(*args):
        return JsonResponse({"id": ID})

    async def later(request):
        return answer()

    def made(base, **body):
        return type("Made", (base,), {"get": answer, **body})

    for view in (
        keep_json_numbers(made(View)).as_view(),
        keep_json_numbers(made(ViewSet)).as_view({"get": "get"}),
        made(View, get=keep_json_numbers(lambda *args: answer())).as_view(),
        method_decorator(keep_json_numbers, "dispatch")(made(View)).as_view(),
        api_view()(keep_json_numbers(lambda request: answer())),
        keep_json_numbers(api_view()(answer)),
    ):
        request = rf.get("/")
        request.resolver_match = ResolverMatch(view, (), {})
        assert json.loads(through(view(request), request).text) == {"id": ID}
    assert json.loads(through(asyncio.run(keep_json_numbers(later)(None))).text) == {"id": ID}
    with pytest.raises(TypeError, match="not a view class"):
        keep_json_numbers(made(object))
    with pytest.raises(TypeError, match="needs a response"):
        keep_json_numbers(lambda request: {"id": ID})(None)


def test_length_and_etag_in_either_order(rf):
    def view(request):
        return JsonResponse({"id": ID}, headers={"Content-Length": 27})

    for stack in (
        SnowflakeJSONMiddleware(ConditionalGetMiddleware(view)),
        ConditionalGetMiddleware(SnowflakeJSONMiddleware(view)),
    ):
        response = stack(rf.get("/"))
        assert int(response["Content-Length"]) == len(response.content) == 29
        again = stack(rf.get("/", headers={"If-None-Match": response["ETag"]}))
        assert (again.status_code, again["ETag"]) == (304, response["ETag"])


@pytest.mark.parametrize("charset", ["utf8mb4", "euc-kr", "latin-1"])
def test_json_is_utf_8_whatever_its_header_says(charset):
    body = '["안녕하세요", %s]'
    response = HttpResponse((body % ID).encode(), f"application/json; charset={charset}")
    assert through(response).content.decode() == body % f'"{ID}"'


@pytest.mark.parametrize("item", [b"1,", b"%d," % ID, b'"\\n",'])
def test_it_needs_at_most_four_times_the_body(item):
    body = b"[%s%d]" % (item * (200_000 // len(item)), ID)
    response = HttpResponse(body, "application/json")
    tracemalloc.start()
    through(response)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert response.content.endswith(b'"%d"]' % ID)
    assert len(body) + peak < 4 * len(body)


def test_it_works_above_gzip_too(rf):
    view = GZipMiddleware(lambda request: JsonResponse({"ids": [ID] * 50}))
    response = SnowflakeJSONMiddleware(view)(rf.get("/", headers={"Accept-Encoding": "gzip"}))
    assert json.loads(gzip.decompress(response.content)) == {"ids": [str(ID)] * 50}
    assert int(response["Content-Length"]) == len(response.content)


def test_the_encoder_reaches_what_a_subclass_returns():
    class Encoder(SnowflakeJSONEncoder):
        def default(self, o):
            return {"ids": sorted(o)} if isinstance(o, set) else super().default(o)

    for indent in (None, 2):  # These take the encoder in C and the one in Python.
        text = json.dumps([{ID, 7}], cls=Encoder, indent=indent)
        assert json.loads(text) == [{"ids": [7, str(ID)]}]
    assert json.dumps({ID}, cls=SnowflakeJSONEncoder, default=list) == f'["{ID}"]'


def test_async(rf):
    async def view(request):
        return JsonResponse({"id": ID})

    assert asyncio.run(SnowflakeJSONMiddleware(view)(rf.get("/"))).text == f'{{"id": "{ID}"}}'


@given(st.integers(10**15, 10**16))
def test_the_border_among_numbers_of_16_digits(number):
    sent = json.loads(through(JsonResponse([number, -number], safe=False)).text)
    assert sent == ([number, -number] if number < 2**53 else [str(number), str(-number)])


@pytest.mark.parametrize("element_id", [None, 'a">b'])
@given(documents)
def test_json_script_and_nothing_else_in_a_page(element_id, document):
    data = [document, ID, f"</script>: {ID}"]
    rest = f'<p>[{ID}]</p><script>f({ID})</script><script type="text/plain">[{ID}]</script>'
    page = rest.join(["", json_script(data, element_id), json_script(ID), ""])
    exact = (json_script(data, element_id, SnowflakeJSONEncoder), json_script(str(ID)))
    assert through(HttpResponse(page)).text == rest.join(["", *exact, ""])


WHOLE = gzip.compress(b"[%d]" % ID, mtime=0)


@pytest.mark.parametrize("body", [WHOLE[:-9], WHOLE[:10] + b"\xff" * 9, b"[%d]" % ID, b""])
@pytest.mark.parametrize("kind", ["application/json", "text/html"])
def test_a_body_that_cannot_be_read_passes(body, kind):
    assert through(HttpResponse(body, kind, headers={"Content-Encoding": "gzip"})).content == body
