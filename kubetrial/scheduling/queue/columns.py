"""A number for each worker, stored so that all workers are compared at once.

A set of workers is an integer with a bit for each. A column keeps one such set for each binary
digit, so a question about any number of workers takes one step for each digit of their numbers.
"""

from collections import Counter


class Column:
    """Stores a number for each worker, such as its free CPU, and selects workers by it."""

    def __init__(self) -> None:
        self._values: Counter[int] = Counter()
        self._digits: list[int] = []

    def __getitem__(self, index: int) -> int:
        return self._values[index]

    def __setitem__(self, index: int, value: int) -> None:
        """A negative value is held as 0."""
        value = max(value, 0)
        changed, self._values[index] = self._values[index] ^ value, value
        self._digits += [0] * (value.bit_length() - len(self._digits))
        for digit in range(changed.bit_length()):
            if changed >> digit & 1:
                self._digits[digit] ^= 1 << index

    def at_least(self, amount: int, among: int) -> int:
        """Those of the workers whose number is at least the amount."""
        enough = among
        for ones in self._digits:
            enough = enough & ones if amount & 1 else enough | ones
            amount >>= 1
        return 0 if amount else enough & among

    def least(self, among: int) -> int:
        """The index of the worker with the lowest number, and of several the first."""
        for ones in reversed(self._digits):
            among = among & ~ones or among
        return first(among)

    def greatest(self, among: int) -> int:
        for ones in reversed(self._digits):
            among = among & ones or among
        return first(among)


def first(workers: int) -> int:
    return (workers & -workers).bit_length() - 1
