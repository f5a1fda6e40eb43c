"""Recognising an ID that JavaScript may have rounded."""

import math
from collections.abc import Iterable
from decimal import Decimal

from django.db import models

from ..core.text import MAX_ID, MAX_SAFE_INTEGER


def may_be_rounded(
    number: int, querysets: Iterable[models.QuerySet[models.Model]], column: str = "pk"
) -> bool:
    """Return True if JavaScript would round another row's value of the column to this number."""
    nearest = float(number)
    # JavaScript prints the fewest digits that tell one float from the next, and then zeros.
    if number <= MAX_SAFE_INTEGER or number not in (int(nearest), int(Decimal(repr(nearest)))):
        return False
    reach = int(math.ulp(nearest)) // 2
    lowest, highest = int(nearest) - reach, min(int(nearest) + reach, MAX_ID)
    around = {f"{column}__gte": lowest, f"{column}__lte": highest}
    return any(
        float(value) == nearest and value != number
        for rows in querysets
        for value in rows.filter(**around).order_by().values_list(column, flat=True).distinct()
    )
