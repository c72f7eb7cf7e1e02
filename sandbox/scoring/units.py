"""Whether two numbers are one measure in two units, or one position in two counts.

The field's name must say which. So 5 may become 5000 as a `radius`, but not as an `amount`.
"""

import re
from itertools import permutations

from sandbox.policy.tool_names import words_in

NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,20})?")

type _Unit = tuple[float, float]
"""A value's factor and offset to the first unit of its kind."""


def _factors(*factors: float) -> tuple[_Unit, ...]:
    return tuple((factor, 0) for factor in factors)


_TEMPERATURES = ((1, 0), (1, -273.15), (5 / 9, -160 / 9))
_MEASURES: dict[str, tuple[_Unit, ...]] = {
    "temp temperature feels dew": _TEMPERATURES,
    "distance radius altitude elevation visibility": _factors(1, 1000, 1609.344, 0.3048),
    "speed wind gust": _factors(1, 1 / 3.6, 0.44704, 0.514444),
    "weight mass": _factors(1, 0.001, 0.45359237),
    "size memory disk": _factors(1, 2**10, 2**20, 2**30, 10**3, 10**6, 10**9),
    "timeout duration delay interval ttl wait expiry expires uptime": _factors(1, 0.001, 60, 3600, 86_400),
}
_MONEY = {"amount", "price", "cost", "fee", "charge", "total", "balance", "order", "trade", "position", "id"}
"""With one of these, as in `disk_price` or `order_size`, the field is no measure."""
_POSITION = {"page", "offset", "index", "position", "line", "row", "column", "start", "end", "limit", "month"}


def last_place(number: float) -> float:
    """What its last digit is worth: 0.01 for 2.75, and 1 for 300."""
    return 10.0 ** -len(f"{number:.12f}".rstrip("0").partition(".")[2])


def is_off_by_one(name: str, first: float, second: float) -> bool:
    """One side may count from 0 and the other from 1, or ask for one more to learn whether there are more."""
    words = set(words_in(name)) - {"number", "num", "no", "in", "after"}
    return bool(words) and words <= _POSITION and abs(first - second) == 1


def is_in_another_unit(name: str, first: float, second: float) -> bool:
    """`second` may be rounded. It is zero only on a scale whose zero lies elsewhere."""
    words = set(words_in(name))
    if words & _MONEY:
        return False
    tolerance = last_place(second) * 0.51
    return any(
        abs((first * factor + offset - other_offset) / other_factor - second) <= tolerance
        for names, units in _MEASURES.items()
        if words.intersection(names.split()) and (second or units is _TEMPERATURES)
        for (factor, offset), (other_factor, other_offset) in permutations(units, 2)
    )
