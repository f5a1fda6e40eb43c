"""The settings ORDER_* choose the stage of this model's life."""

from django.conf import settings
from django.db import models

from django_snowflake.tickets import TicketField, next_ticket


class Order(models.Model):
    if not getattr(settings, "ORDER_COUNTS", False):
        id = TicketField(primary_key=True, sequence=getattr(settings, "ORDER_SEQUENCE", None))
    if getattr(settings, "ORDER_HAS_NUMBER", False):
        number = TicketField(null=True)


if getattr(settings, "ORDER_DRAWS_AT_IMPORT", False):
    next_ticket("app.order.id")
