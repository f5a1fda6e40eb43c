import json
from datetime import datetime, timedelta
from io import BufferedReader, BytesIO, RawIOBase, StringIO, TextIOWrapper
from random import Random

import pytest
from django.core.management import CommandError, call_command

from django_snowflake import DecodedId
from django_snowflake.core.layout import PRESETS

ID = "1541815603606036480"


def run(*args, **options):
    out = StringIO()
    call_command("snowflake", *args, stdout=out, **options)
    return out.getvalue()


def piped(data):
    return TextIOWrapper(BytesIO(data), "utf-8")


def test_new():
    assert len(run("new").split()) == 1
    ids = [int(line) for line in run("new", "25000").splitlines()]
    assert ids == sorted(set(ids))
    assert len(ids) == 25_000


@pytest.mark.parametrize("count", ["0", "10000001"])
def test_new_refuses(count):
    with pytest.raises(CommandError, match="from 1 to 10,000,000"):
        run("new", count)


def test_table():
    assert run("decode", ID).splitlines() == [
        "ID                   CREATED AT                WORKER  SEQUENCE",
        "1541815603606036480  2022-06-28T16:07:40.105Z  378     0",
    ]


def test_json_in_another_layout():
    assert json.loads(run("decode", "11637205501278089", "--layout", "Instagram", "--json")) == [
        {
            "id": "11637205501278089",
            "created_at": "2011-09-09T22:28:04.721Z",
            "worker_id": 0,
            "sequence": 905,
            "shard": 1341,
        }
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_standard_input(encoding):
    data = f'\r\n"{ID}"\r\n\r\n  1 541 815 603 606 036 480 \r\n'.encode(encoding)
    rows = json.loads(run("decode", "--json", stdin=piped(data)))
    assert [row["id"] for row in rows] == [ID, ID]


@pytest.mark.parametrize("name", PRESETS)
def test_a_long_input_agrees_with_decode(name):
    layout, random = PRESETS[name], Random(0)
    highest = layout.max_id(layout.ends_at - timedelta(milliseconds=1))
    ids = [2**40, highest, *(random.randrange(2**40, highest) for _ in range(4000))]
    stdin = piped("\r\n".join(map(str, ids)).encode())
    rows = json.loads(run("decode", "--json", "--layout", name, stdin=stdin))
    for row in rows:
        row.update(id=int(row["id"]), created_at=datetime.fromisoformat(row["created_at"]))
    assert [DecodedId(**row) for row in rows] == [layout.decode(id_) for id_ in ids]


@pytest.mark.parametrize("bad", [2**53, 2**63, "9" * 5000, "\u00b2"], ids=range(4))
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_digits_that_are_no_id_are_found_far_into_the_input(bad, end):
    out, err = StringIO(), StringIO()
    stdin = piped(end.join(["1" * 15] * 9000 + [str(bad), "7" * 15]).encode())
    with pytest.raises(CommandError, match="1 of 9002"):
        call_command("snowflake", "decode", "--layout=js53", stdin=stdin, stdout=out, stderr=err)
    assert err.getvalue().startswith("Line 9001: ")
    assert out.getvalue().count("\n") == 9002


def test_items_copied_from_a_list():
    rows = json.loads(run("decode", f"{ID},", f'"{ID}",', f"{ID} ;", "--json"))
    assert [row["id"] for row in rows] == [ID] * 3


def test_a_bad_line_is_named_and_the_rest_is_decoded():
    out, err = StringIO(), StringIO()
    stdin = StringIO(f"1.54182E+18\n{ID}\n\x1b[2J\n")
    with pytest.raises(CommandError, match="2 of 3"):
        call_command("snowflake", "decode", stdin=stdin, stdout=out, stderr=err)
    assert ID in out.getvalue()
    first, second = err.getvalue().splitlines()
    assert first.startswith("Line 1:")
    assert "spreadsheet" in first
    assert second.startswith("Line 3: '\\x1b[2J'")


class Endless(RawIOBase):
    def __init__(self, unit):
        self.unit, self.sent = unit, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        assert self.sent < 1000, "It reads far ahead of what it prints."
        buffer[: len(self.unit)] = self.unit
        self.sent += 1
        return len(self.unit)


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_input_is_streamed(options):
    class Head(StringIO):
        def write(self, text):
            if ID in text:
                raise BrokenPipeError

    stdin = TextIOWrapper(BufferedReader(Endless(f"{ID}\n".encode())), "utf-8")
    with pytest.raises(BrokenPipeError):
        call_command("snowflake", "decode", *options, stdin=stdin, stdout=Head())


def test_an_endless_line_is_refused():
    with pytest.raises(CommandError, match="Line 1 has over 10,000 characters"):
        run("decode", stdin=TextIOWrapper(BufferedReader(Endless(b"1" * 100)), "utf-8"))
    assert json.loads(run("decode", "--json", stdin=piped(b""))) == []


def test_a_counters_value_is_given_no_date():
    err = StringIO()
    with pytest.raises(CommandError, match="1 of 2"):
        run("decode", "7", f"{ID},2026-12-30", stderr=err)
    assert err.getvalue() == "Argument 1: 7 comes from a counter, and holds no time.\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_in_a_wide_encoding_gets_one_message(encoding):
    err = StringIO()
    with pytest.raises(CommandError, match=r"Line 1 .* Save the file as UTF-8"):
        run("decode", stdin=piped(f"{ID}\r\n{ID}\r\n".encode(encoding)), stderr=err)
    assert err.getvalue() == ""
