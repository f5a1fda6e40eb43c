import json
from urllib.parse import unquote

import pytest
from django.core.exceptions import ValidationError
from django.http import JsonResponse
from django.template import Context, Template
from django.urls import reverse
from django.utils import timezone, translation
from django.utils.html import json_script
from hypothesis import given
from hypothesis import strategies as st

from django_snowflake import InvalidId, decode, from_base32, to_base32
from django_snowflake.core.text import pasted_id
from django_snowflake.forms import SnowflakeIdField, translated
from django_snowflake.json import SnowflakeJSONEncoder
from tests.testapp.models import DiscordMessage, Order

ID = 1541815603606036481
any_id = st.integers(0, 2**63 - 1)
padding = st.text(" \t\r\n\ufeff\u200b\u200e\u00a0\u3000", max_size=5)


@given(
    any_id,
    st.sampled_from(["", ",", ".", " ", "\u00a0", "\u202f", "\u2009", "'", "\uff0c"]),
    st.sampled_from(["{}", '"{}"', "'{}'", "\u201c{}\u201d", "`{}`", "'{}"]),
    st.booleans(),
    padding,
    padding,
)
def test_pasted_forms_give_the_same_id(number, separator, quoted, wide, before, after):
    text = f"{number:,}".replace(",", separator)
    if wide:
        text = text.translate({digit: digit + 0xFEE0 for digit in range(48, 58)})
    text = before + quoted.format(text) + after
    assert pasted_id(text) == SnowflakeIdField().clean(text) == number


@given(st.text("0123456789,. eE+-'\u00b2\uff11\u0663_\n\x00") | st.text())
def test_any_text_gives_its_own_digits_or_a_reason(text):
    try:
        number, reason = pasted_id(text), None
    except InvalidId as error:
        reason = translated(error)
    digits = "".join(str(int(char)) for char in unquote(text) if char.isdecimal())
    assert reason or str(number) in digits


@pytest.mark.parametrize(
    "text",
    ["1.54182E+18", "1,54182E+18", "1541815603606036480.0", "1,541,815,603,606,040,000.00", "2e18"],
)
def test_rounded_ids_are_refused(text):
    with pytest.raises(InvalidId, match="spreadsheet or JavaScript has probably rounded it"):
        decode(text)
    with pytest.raises(ValidationError, match="spreadsheet or JavaScript"):
        SnowflakeIdField().clean(text)


@pytest.mark.parametrize("text", ["12,34", "1,234.567", "1 2", "123\u00b2", "12\n34", "0x10"])
def test_text_that_only_resembles_an_id(text):
    with pytest.raises(InvalidId):
        pasted_id(text)


def test_long_text_is_refused():
    assert pasted_id(f"{ID:>2000}") == ID
    with pytest.raises(InvalidId, match="over 2,000 characters"):
        pasted_id(f"{ID:>2001}")


def test_the_form_field_compares_ids_not_text():
    field = SnowflakeIdField(required=False)
    assert not field.has_changed(str(ID), f"{ID:,}")
    assert field.has_changed(ID, str(ID - 1))
    assert field.clean(" \ufeff") is None


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (38390726480144748, "0123456789ABC"),
        (393499549856804768, "0AXFXR5W7VBX0"),
        (10, "000000000000A"),
    ],
)
def test_base32_as_tsid_writes_it(number, text):
    assert to_base32(number) == text
    for typed in (
        text,
        text.lower(),
        text.replace("0", "O").replace("1", "l"),
        text.replace("1", "I"),
    ):
        assert from_base32(f" {typed}\n") == number


@given(any_id, any_id)
def test_base32_round_trips_and_sorts(a, b):
    assert from_base32(to_base32(a)) == a
    assert (to_base32(a) < to_base32(b)) == (a < b)


@pytest.mark.parametrize("text", ["000000000000U", "A", "8000000000000", "000000000000\u0131", 10])
def test_base32_refuses(text):
    with pytest.raises(InvalidId):
        from_base32(text)


@pytest.mark.django_db
def test_url_converters(client):
    assert reverse("short", args=[10]) == "/short/000000000000A"
    for name in ("decimal", "short"):
        assert client.get(reverse(name, args=[ID])).text == str(ID)
    for bad in ("decimal/1.0", "decimal/-1", f"decimal/{2**63}", "short/Z000000000000"):
        assert client.get(f"/{bad}").status_code == 404


def test_json_encoder():
    data = {"id": ID, ID: [(ID, True, 2**53 - 1, None, 1.5)], "at": decode(ID).created_at}
    assert json.loads(JsonResponse(data, SnowflakeJSONEncoder).content) == {
        "id": str(ID),
        str(ID): [[str(ID), True, 2**53 - 1, None, 1.5]],
        "at": "2022-06-28T16:07:40.105Z",
    }
    assert f'>"{ID}"<' in json_script(ID, encoder=SnowflakeJSONEncoder)


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("{{ x }}", 1234, "1.234"),
        ("{{ x|id_text }}", ID, str(ID)),
        ("{{ x|id_text }}", DiscordMessage(id=ID), str(ID)),
        ("{{ x|id_text }}", None, ""),
        ("{{ x|id_text }}", "<b>", "&lt;b&gt;"),
        ("{{ x|id_created_at|date:'Y-m-d H:i' }}", ID, "2022-06-29 01:07"),
        ("{{ x|id_created_at:'discord'|date:'Y' }}", "175928847299117063", "2016"),
        ("{{ x|id_created_at|date:'Y' }}", DiscordMessage(id=175928847299117063), "2016"),
        ("{{ x|id_created_at }}", 123, ""),
        ("{{ x|id_created_at }}", None, ""),
        ("{{ x|id_created_at }}", Order(id=ID, public_id=1), ""),
    ],
)
def test_template_filters(settings, source, value, expected):
    settings.USE_THOUSAND_SEPARATOR = True
    with translation.override("de"), timezone.override("Asia/Seoul"):
        assert Template("{% load snowflake %}" + source).render(Context({"x": value})) == expected


@pytest.mark.parametrize(
    "form", ['="{}"', "#{}", "{:,},", "{}.", '"{}".', "#{:,}.", '"=""{}"""', "\uff03{}"]
)
def test_what_stands_around_a_pasted_id(form):
    assert pasted_id(form.format(ID)) == ID


def test_grouped_digits_are_not_called_rounded():
    with pytest.raises(InvalidId, match="made of the digits"):
        to_base32(f"{ID:,}")


@pytest.mark.parametrize(
    "form",
    [
        *("({})", "[{}]", "<{}>.", "id={}", "post_id: {}", '"id": "{}",'),
        *("https://x.test/a/{}/?b=1", "https://x.test/admin/blog/post/{}/change/"),
        *("/posts/{}/", "x.test/{}", "localhost:8000/posts/{}"),
        *("Item object ({})", "Order #{}", "https://x.test/posts/{}/edit/", "/a/?page=2&id={}"),
        *("/a-title-{}", "/search/?q=post%20{}", "주문{}번", "{0} and again {0}"),
    ],
)
def test_an_id_in_its_surroundings(form):
    assert pasted_id(form.format(ID)) == ID


def test_several_ids_or_a_short_number_in_a_url_are_not_taken_for_one():
    for form in ("{},{}", "[{}, {}]", '"{}"\n"{}"', "/posts/{}/comments/{}/", "from {} to {}"):
        with pytest.raises(ValidationError, match="several IDs"):
            SnowflakeIdField().clean(form.format(ID, ID + 1))
    for text in ("https://x.test/page/2", f"https://x.test/9{ID}0", f"a{ID}f", f"id=-{ID}"):
        with pytest.raises(InvalidId):
            pasted_id(text)


def test_base32_with_hyphens():
    assert from_base32("0AXF-XR5W-7VBX0") == 393499549856804768
    assert pasted_id("0axf-xr5w-7vbx0", base32=True) == 393499549856804768
    with pytest.raises(InvalidId):
        pasted_id("010-1234-567890", base32=True)


@pytest.mark.parametrize(
    "row", ["{},2026-12-30", "{},5", "{},0", "{},00,a", "7,{},12.5", "2026-12-30,{}", "{},123,456"]
)
def test_a_comma_in_a_row_of_a_csv_file_is_no_decimal_point(row):
    assert pasted_id(row.format(ID)) == ID


@pytest.mark.parametrize("text", ["1541815603606040000,00", "1541815603606036480,0", "12,5"])
def test_a_decimal_comma(text):
    with pytest.raises(InvalidId, match="probably rounded"):
        pasted_id(text)


@pytest.mark.parametrize(
    "text",
    [
        "2136376790244298\u2026",
        "2136376790244298...",
        "\u20266790244298826",
        "2136376790244 ... 26",
    ],
)
def test_a_shortened_id_is_refused(text):
    with pytest.raises(ValidationError, match="has been shortened"):
        SnowflakeIdField().clean(text)
    assert pasted_id(f"See {ID}...") == ID
