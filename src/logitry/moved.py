"""Pickles of release 0.1.0 name classes by module. This finds those that have moved or changed."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

_MOVED = {
    "logitry.data.block": "logitry.datasets.block",
    "logitry.model.curve": "logitry.fitted.fitted",
    "logitry.model.evaluation": "logitry.report.evaluation",
    "logitry.model.frozen": "logitry.fitted.fitted",
    "logitry.model.layout": "logitry.report.layout",
    "logitry.model.summary": "logitry.report.document",
    "logitry.objective.coordinates": __name__,
    "logitry.solvers.minibatches": "logitry.solvers.sgd",
}
Coordinates = SimpleNamespace  # It only held a `scaling`.


class _Finder:
    """It comes last, so it is asked only for modules that do not exist."""

    def find_spec(self: Any, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED[module.__name__])


sys.meta_path.append(_Finder())


@cache
def admit_old_splines() -> None:
    """Let SciPy 1.18 and later open the `BSpline` that an earlier SciPy pickled as a dict.

    Pickle gives no hook but the class itself. What SciPy could already open is left to it.
    """
    from scipy.interpolate import BSpline

    if not (set_own_state := getattr(BSpline, "__setstate__", None)):
        return

    def set_state(spline: Any, state: Any) -> None:
        if isinstance(state, dict):
            parts = {name.lstrip("_"): part for name, part in state.items() if name != "_asarray"}
            state = BSpline.construct_fast(**parts).__getstate__()
        set_own_state(spline, state)

    BSpline.__setstate__ = set_state
    sys.modules.setdefault("scipy._lib.array_api_compat.numpy._aliases", import_module("numpy"))
