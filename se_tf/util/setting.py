"""A setting's default, limits and meaning, declared once. Its flag and its check follow from it."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

from se_tf.util.errors import InputError, named

Range = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Setting:
    """A number, one of some words, or a range (min, max), as its default is.

    The help of a range goes on from the word "Lowest" or "Highest".
    """

    default: Any
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    _: dataclasses.KW_ONLY
    whole: bool = False
    choices: Sequence[Any] = ()

    @property
    def is_range(self) -> bool:
        return isinstance(self.default, tuple | list)

    @property
    def expected(self) -> str:
        """What one value must be, in words."""
        if self.choices:
            return f"one of {', '.join(map(str, self.choices))}"
        if self.high < math.inf:
            return f"within {self.low:g}..{self.high:g}"
        return f"at least {self.low:g}" if self.low > -math.inf else "finite"

    def allows(self, value: Any) -> bool:
        """Of one value, or of one end of a range."""
        if self.choices:
            return isinstance(value, str | numbers.Real) and value in self.choices
        return _is_number(value) and self._allows_number(float(value))

    def _allows_number(self, value: float) -> bool:
        is_within = math.isfinite(value) and self.low <= value <= self.high
        return is_within and (value.is_integer() or not self.whole)

    def check(self, name: str, value: Any) -> None:
        number = "whole number" if self.whole else "number"
        if self.is_range:
            is_pair = isinstance(value, Sequence) and len(value) == 2
            is_valid = is_pair and all(map(self.allows, value)) and value[0] <= value[1]
            expected = f"two {number}s (min, max), in that order and {self.expected}"
        else:
            is_valid = self.allows(value)
            expected = self.expected if self.choices else f"a {number}, {self.expected}"
        if not is_valid:
            shown = f"{named(name)}=None" if value is None else named(name, value)
            raise InputError(f"{shown}: must be {expected}.")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a class attribute it is the declaration. An instance holds the value in its place."""
        return self


class Cap(Setting):
    """An upper limit, which infinity lifts."""

    def _allows_number(self, value: float) -> bool:
        return value == math.inf or super()._allows_number(value)


def _is_number(value: Any) -> bool:
    """NumPy's scalars and arrays of no axis count too."""
    return isinstance(value, numbers.Real) or (
        getattr(value, "ndim", None) == 0 and isinstance(value.item(), numbers.Real)
    )
