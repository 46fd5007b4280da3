"""Make what a model holds read-only, all the way down."""

from dataclasses import fields, is_dataclass
from typing import Any, NoReturn

import numpy as np


class FrozenDict(dict[str, Any]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A model cannot be changed. Make a copy of this dict with dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze_arrays(value: Any) -> None:
    """Lock an array, or every array within a dataclass."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for field in fields(value):
            freeze_arrays(getattr(value, field.name))
