"""scikit-learn's callbacks, in the versions that have them. To them, a fit is a single task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = ["CallbackSupportMixin", "fit_task", "with_callbacks"]


@contextmanager
def fit_task(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[None]:
    if not hasattr(estimator, "_init_callback_context"):
        yield
        return
    # Some versions cannot route metadata when there is no callback to take it.
    is_wanted = sample_weight is not None and getattr(estimator, "_skl_callbacks", None)
    metadata = {"sample_weight": sample_weight} if is_wanted else None
    arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
    context = estimator._init_callback_context()
    context.call_on_fit_task_begin(**arguments)
    yield
    context.call_on_fit_task_end(**arguments, reconstruction_attributes={})
