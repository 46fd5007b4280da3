"""Pickles of release 0.1.0 name classes by module. This finds the modules that have moved."""

import sys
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
