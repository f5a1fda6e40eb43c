"""TicketField under a project's tests, where its numbers come from memory."""

import asyncio
import copy
import pickle

import pytest
from django.test.utils import CaptureQueriesContext

from django_snowflake.rest_framework import SnowflakeModelSerializer
from django_snowflake.tickets import TicketField, next_ticket, next_tickets
from tests.testapp.models import Invoice, Receipt


def test_the_value_is_there_before_one_insert(database):
    with CaptureQueriesContext(database) as queries:
        invoice = Invoice()
        numbers = invoice.id, invoice.number
        invoice.save()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]
    assert Invoice.objects.values_list("id", "number").get() == numbers


def test_a_test_may_load_rows_of_its_own(database):
    high = Invoice().id + 1000
    invoice = Invoice.objects.create(id=high)
    assert Receipt.objects.create(invoice=invoice).id == high + 1


def test_no_database_is_needed():
    first = Invoice().id
    assert next_tickets(" documents ", 3) == [first + 1, first + 2, first + 3]

    async def view():
        return Invoice().id

    assert asyncio.run(view()) == first + 4


def test_each_heir_of_an_abstract_field_has_its_own_sequence():
    before = next_ticket("testapp.invoice.number")
    assert Receipt().number < Receipt().number
    Invoice()  # Nobody reads it, so it takes no number.
    assert Invoice().number == before + 1


def test_copies_keep_the_number():
    invoice = Invoice()
    copies = copy.copy(invoice), copy.deepcopy(invoice), pickle.loads(pickle.dumps(invoice))
    assert {each.id for each in copies} == {invoice.id}


@pytest.mark.parametrize(
    "options",
    [{"primary_key": True}, {"primary_key": False, "sequence": "a", "unique": False, "null": True}],
)
def test_deconstruct(options):
    assert TicketField(**options).deconstruct()[1:] == (
        "django_snowflake.tickets.TicketField",
        [],
        options,
    )


@pytest.mark.parametrize("name", ["", " ", "#roster", "a\nb", "x" * 201, None, 5, ["a"]])
def test_bad_name(name):
    with pytest.raises((ValueError, TypeError), match="sequence"):
        next_ticket(name)


@pytest.mark.parametrize("count", [-1, 10_000_001, 1.0, True])
def test_bad_count(count):
    with pytest.raises((ValueError, TypeError), match="count"):
        next_tickets("a", count)


@pytest.mark.django_db
def test_drf_writes_strings():
    class Serializer(SnowflakeModelSerializer):
        class Meta:
            model = Receipt
            fields = "__all__"

    invoice = Invoice.objects.create()
    assert not Serializer(data={"invoice": float(invoice.id)}).is_valid()
    serializer = Serializer(data={"invoice": str(invoice.id)})
    assert serializer.is_valid()
    receipt = serializer.save()
    assert serializer.data == {
        "id": str(receipt.id),
        "number": str(receipt.number),
        "invoice": str(invoice.id),
    }


def test_admin_shows_it_exactly_and_without_a_time(admin_client, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    Invoice.objects.bulk_create([Invoice(id=1234567), Invoice(id=1234568)])
    page = admin_client.get("/admin/testapp/invoice/", {"q": "1,234,567"})
    assert [invoice.id for invoice in page.context["cl"].result_list] == [1234567]
    html = admin_client.get("/admin/testapp/invoice/1234567/change/").text
    assert '<div class="readonly">1234567</div>' in html
    assert "snowflake_created_at" not in html + page.text


def test_admin_finds_and_shows_a_number_that_is_not_the_key(admin_client, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    Invoice.objects.bulk_create([Invoice(id=1, number=7654321), Invoice(id=2, number=7654322)])
    page = admin_client.get("/admin/testapp/invoice/", {"q": "7654321"})
    assert [invoice.id for invoice in page.context["cl"].result_list] == [1]
    html = admin_client.get("/admin/testapp/invoice/1/change/").text
    assert html.count('<div class="readonly">7654321</div>') == 1
