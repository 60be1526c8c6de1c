"""Kubernetes quantities. The client library's parser would cost offline commands a second."""

import re
from decimal import Decimal

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FACTORS = {suffix: Decimal(10) ** power for suffix, power in _DECIMAL.items()} | {
    f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)([A-Za-z]{0,2})", re.ASCII)


def parse_quantity(value: str | int | float) -> Decimal:
    """The value in base units: `250m` is 0.25, and `1Ki` is 1024."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match or match[2] not in _FACTORS:
        raise ValueError(f"{value!r} is not a quantity such as 2, 0.5, 250m or 64Mi")
    return Decimal(match[1]) * _FACTORS[match[2]]
