"""The model field."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.core import checks
from django.utils.translation import gettext_lazy as _

from . import conf
from .core.layout import Layout, as_layout
from .orm import hooks  # noqa: F401 - It connects itself.
from .orm.base import Get, IdField, Pending, Set
from .orm.lookups import CreatedAt, Shard, WorkerId
from .orm.paths import id_field
from .runtime import next_id, next_id_or

__all__ = ["SnowflakeField"]

_id_or_pending = next_id_or(lambda: Pending(next_id))


class SnowflakeField(IdField[Set, Get]):
    """A 64-bit, time-ordered ID. It is the primary key unless told otherwise.

    With auto=False it only stores IDs that something else issued, in the given `layout`.
    """

    description = _("Snowflake ID")
    public_path = "django_snowflake.fields.SnowflakeField"
    non_db_attrs = (*IdField.non_db_attrs, "auto", "layout")
    _needs_worker_bits = True

    def __init__(
        self, *args: Any, auto: bool = True, layout: Layout | str | None = None, **kwargs: Any
    ) -> None:
        if auto and layout is not None:
            raise TypeError(
                'New IDs always have the layout of SNOWFLAKE["LAYOUT"]. To store IDs of another '
                "layout, add auto=False."
            )
        self._given_layout = layout
        self._own_layout = None if layout is None else as_layout(layout)
        super().__init__(*args, issue=next_id if auto else None, **kwargs)

    @property
    def layout(self) -> Layout:
        return self._own_layout or conf.get().layout

    def _quick_default(self) -> Callable[[], int | Pending]:
        return _id_or_pending

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        if not self.auto:
            kwargs["auto"] = False
        if self._given_layout is not None:
            kwargs["layout"] = self._given_layout
        return name, path, args, kwargs

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        messages = super().check(**kwargs)
        if not apps.is_installed("django_snowflake"):
            messages.append(
                checks.Error(
                    "SnowflakeField needs the app django_snowflake.",
                    hint='Add "django_snowflake" to INSTALLED_APPS.',
                    obj=self,
                    id="django_snowflake.E003",
                )
            )
        if self.auto and self._needs_worker_bits and not conf.read()[0].layout.worker_bits:
            messages.append(
                checks.Error(
                    'SNOWFLAKE["LAYOUT"] has no worker bits, so two processes would issue the '
                    "same IDs for this field.",
                    hint="Choose a layout with worker bits, or let the database issue the IDs: "
                    "SnowflakeField(auto=False, db_default=NextId()).",
                    obj=self,
                    id="django_snowflake.E005",
                )
            )
        return messages


SnowflakeField.register_lookup(CreatedAt)
SnowflakeField.register_lookup(Shard)
SnowflakeField.register_lookup(WorkerId)


def snowflake_key(model: Any) -> SnowflakeField | None:
    """The field that issues a model's primary key, which inheritance may put in a parent."""
    field = id_field(model._meta.pk)
    return field if isinstance(field, SnowflakeField) else None
