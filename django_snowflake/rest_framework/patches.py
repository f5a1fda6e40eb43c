"""What is replaced in DRF once a model has an ID field."""

from functools import cache

from rest_framework.fields import Field

from ..patches import replacing
from .binding import bind, may_hold_ids


@cache
def install() -> None:
    Field.bind = replacing(Field.bind, bind, when=may_hold_ids)
