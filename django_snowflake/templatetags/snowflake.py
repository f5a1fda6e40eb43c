"""{% load snowflake %}"""

from datetime import datetime

from django import template
from django.db.models import Model

from .. import conf
from ..core.layout import Layout, as_layout, decode_for_display
from ..fields import snowflake_key
from ..orm.datetimes import as_stored

register = template.Library()


@register.filter
def id_text(value: object) -> str:
    """Return an ID, or an instance's key, as bare digits whatever the locale."""
    value = value.pk if isinstance(value, Model) else value
    return "" if value is None else str(value)


@register.filter
def id_created_at(value: object, layout: Layout | str | None = None) -> datetime | str:
    """Return the time inside an ID or an instance's key, or "" if it holds none."""
    if isinstance(value, Model):
        key = snowflake_key(value)
        if key is None:
            return ""
        value, layout = value.pk, layout or key.layout
    decoded = decode_for_display(as_layout(layout or conf.get().layout), value)
    return as_stored(decoded.created_at) if decoded else ""
