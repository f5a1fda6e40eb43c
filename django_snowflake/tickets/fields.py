from collections.abc import Callable
from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _

from ..orm.base import Get, IdField, Set
from ..orm.early import EarlyIdField, LazyId
from .issuing import check_name, draw


class TicketField(EarlyIdField[Set, Get]):
    """A unique number from the ticket servers, drawn when it is first read or saved.

    It has a sequence of its own, "app.model.field", unless `sequence` names one.
    """

    description = _("Ticket number")
    public_path = "django_snowflake.tickets.TicketField"
    non_db_attrs = (*IdField.non_db_attrs, "sequence")

    def __init__(self, *args: Any, sequence: str | None = None, **kwargs: Any) -> None:
        self._named = None if sequence is None else check_name(sequence)
        super().__init__(*args, issue=self._issue, **kwargs)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        self.default = self._issue  # This may be a copy of an abstract model's field.
        super().contribute_to_class(cls, name, private_only)

    @property
    def sequence(self) -> str:
        return self._named or f"{self.model._meta.label_lower}.{self.name}"

    def draw_for(self, instance: models.Model) -> int:
        return self._issue()

    def _issue(self) -> int:
        return draw(self.sequence, 1, self)[0]  # type: ignore[arg-type]

    def _usual_options(self) -> dict[str, bool]:
        return super()._usual_options() | {"primary_key": False, "unique": True}

    def _quick_default(self) -> Callable[[], LazyId]:
        # The number is drawn late, so that an instance that is thrown away wastes none.
        return lambda: LazyId(self._issue)

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | ({"sequence": self._named} if self._named else {})
