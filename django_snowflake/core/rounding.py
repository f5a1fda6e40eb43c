"""What JavaScript and spreadsheets make of an ID, and which numbers are therefore not issued.

Rounding gives only *round numbers*: the multiples of a float's step, and those that end in zeros.
An ID is safe from it if it is not round, or if no other ID is near enough to be rounded to it.

Were no ID round, `id % 100` would never be 0. So the first ID of a tick may be. Then the numbers
just above it are left out, and those just below it are the end of another worker ID's tick, which
is always left out.
"""

from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal

SPREADSHEET_DIGITS = 15
FLOAT_BITS = 53
FLOAT_DIGITS = 17  # JavaScript prints at most this many digits of a float, and then zeros.
NO_MULTIPLE = 2**63 - 1  # No ID that is ever issued is a multiple of this.


def float_step(number: int) -> int:
    """Return the distance between the floats around a number, or 1 if every integer is one."""
    return 1 << max(0, number.bit_length() - FLOAT_BITS)


def spreadsheet_step(number: int) -> int:
    """Return the unit of the last digit that a spreadsheet keeps."""
    step: int = 10 ** max(0, len(str(number)) - SPREADSHEET_DIGITS)
    return step


def in_javascript(number: int) -> set[int]:
    """Return the float that a number becomes, and the digits that JavaScript prints for that."""
    return {int(float(number)), int(Decimal(repr(float(number))))}


def in_spreadsheet(number: int) -> set[int]:
    """Return a number's first 15 digits, cut off and rounded. Spreadsheets do either."""
    step = spreadsheet_step(number)
    return {number // step * step, (number + step // 2) // step * step}


def is_round(number: int) -> bool:
    """Return True if JavaScript or a spreadsheet would make this number of some other one."""
    is_float = (
        float_step(number) > 1 and number.bit_length() < 64 and number in in_javascript(number)
    )
    return is_float or (spreadsheet_step(number) > 1 and number % spreadsheet_step(number) == 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rounding:
    """The rules for the IDs from `start` on, which is the beginning of a tick."""

    start: int
    binary_step: int  # The multiples of this and the next are the round numbers.
    decimal_step: int
    reach: int  # After a round first ID, this many numbers are left out.
    tail: int  # So many are left out at the end of each worker ID's tick.
    far_step: int  # Other worker IDs' numbers are rounded to its multiples, so none is issued.

    def next_round(self, number: int) -> int:
        """Return the first round number from this one on."""
        binary, decimal = -number % self.binary_step, -number % self.decimal_step
        return number + (binary if binary < decimal else decimal)

    def remove_round(self, numbers: list[int]) -> None:
        """Take the round ones out of some ascending numbers, the first of which is not round."""
        first = numbers[0]
        for step in (self.binary_step, self.decimal_step):
            for number in range(first + -first % step, numbers[-1] + 1, step):
                position = bisect_left(numbers, number)
                if numbers[position] == number:
                    del numbers[position]


def rules_by_size(tick_size: int, capacity: int) -> list[Rounding]:
    """List the rules in ascending order, for ticks of so many numbers and IDs to a worker ID."""
    borders = [10**n for n in range(SPREADSHEET_DIGITS, 19)] + [2**n for n in range(FLOAT_BITS, 63)]
    # A power of ten lies inside a tick, so that one tick gets rules of its own.
    ticks = {border // tick_size + later for border in borders for later in (0, 1)}
    starts = (tick * tick_size for tick in sorted(ticks))
    return [_rules(start, start + tick_size - 1, capacity) for start in starts if start < 2**63]


def _rules(lowest: int, highest: int, capacity: int) -> Rounding:
    reach, far_step = float_step(highest), spreadsheet_step(highest)
    if far_step <= min(100, capacity // 4):  # Otherwise `id % 100` would never be 0.
        reach, far_step = max(reach, far_step), NO_MULTIPLE
    if reach > capacity // 4:  # A round first ID would cost too much of the tick.
        reach, far_step = 0, 1
    decimal_step = 10 ** max(1, len(str(lowest)) - FLOAT_DIGITS)
    return Rounding(
        start=lowest,
        binary_step=max(2, float_step(lowest)) if float_step(highest) > 1 else decimal_step,
        decimal_step=decimal_step,
        reach=reach,
        tail=(reach + 1) // 2,
        far_step=far_step if len(str(lowest)) == len(str(highest)) else 1,
    )
