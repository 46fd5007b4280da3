"""`functools.cached_property` as it is from Python 3.12 on: without a lock.

In 3.11 all instances of a class share one lock, so fits on different threads would wait for each
other, and those that share their passes would wait for ever.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, method: Any) -> None:
            self.method, self.__doc__ = method, method.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.method.__name__] = self.method(instance)
            return value
