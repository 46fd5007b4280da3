"""scikit-learn's callbacks, in the versions that have them. To them, a fit is a single task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn import get_config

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
    if not (callbacks := getattr(estimator, "_skl_callbacks", None)):
        yield
        return
    context, arguments = (
        estimator._init_callback_context(),
        {"estimator": estimator, "X": X, "y": y},
    )
    metadata = _metadata(callbacks, "on_fit_task_begin", sample_weight)
    context.call_on_fit_task_begin(**arguments, metadata=metadata)
    yield
    metadata = _metadata(callbacks, "on_fit_task_end", sample_weight)
    context.call_on_fit_task_end(**arguments, metadata=metadata, reconstruction_attributes={})


def _metadata(callbacks: Any, hook: str, sample_weight: Any) -> dict[str, Any] | None:
    """From 1.10, metadata routing refuses weights that no callback has asked for."""
    is_routed = get_config()["enable_metadata_routing"] and hasattr(
        callbacks, "get_metadata_routing"
    )
    if is_routed and not callbacks.get_metadata_routing().consumes(hook, ["sample_weight"]):
        return None
    return None if sample_weight is None else {"sample_weight": sample_weight}
