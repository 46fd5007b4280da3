"""A model as an ONNX graph. Numbers and the codes of levels are doubles, with NaN for a gap."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import count
from typing import Any

import numpy as np

from logitry.data.encoding.predictors import Unknown
from logitry.data.tables.columns import Label
from logitry.errors import InputError, import_extra
from logitry.export.arithmetic import Arithmetic
from logitry.export.graph import Cells, Level, Node, in_order
from logitry.export.scoring import describe
from logitry.fitted.fitted import Fitted

_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9
_OUTPUTS = ("prediction", "probabilities")
_OPERATORS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "power": "Pow", "ln": "Log"},
    **{"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "=": "Equal"},
    **{"greatest": "Max", "all": "And", "any": "Or"},
}


def to_onnx(model: Fitted, unknown: Unknown) -> Any:
    onnx = import_extra("onnx", "onnx")
    names = list(model.schema.kinds())
    if model.schema.within is not None:
        raise InputError(
            "ONNX scores each row by itself, but with family='conditional' a probability depends "
            f"on the other rows of the same {model.schema.within!r}. Export the model as SQL."
        )
    if not names:
        raise InputError("An ONNX model needs an input, and this model uses no column.")
    for name in set(names) & {"", *_OUTPUTS}:
        raise InputError(f"An input of an ONNX model cannot be called {name!r}. Rename the column.")
    scoring = describe(model, unknown, Arithmetic())
    graph = _Graph(onnx, names)
    for node in in_order(scoring.prediction, *scoring.probabilities):
        graph.add(node)
    return graph.finished(scoring.prediction, scoring.probabilities, model.classes)


class _Graph:
    def __init__(self, onnx: Any, names: list[str]) -> None:
        self._onnx, self._names = onnx, names
        self._inputs: dict[str, Any] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._values: dict[Node, str] = {}
        self._is_text: set[Node] = set()
        taken = set(names)
        self._free = (name for k in count() if (name := f"_{k}") not in taken)
        self._side_by_side = cache(self._stack)

    def add(self, node: Node) -> None:
        self._values[node] = self._spell(node)

    def finished(self, prediction: Node, chances: list[Node], classes: Sequence[Label]) -> Any:
        helper = self._onnx.helper
        is_text = any(isinstance(each, str) or float(each) != each for each in classes)
        if "" in classes:
            raise InputError("ONNX would take the class '' for no prediction. Rename it.")
        labels = np.array([*map(str, classes), ""], object) if is_text else [*classes, np.nan]
        self._op("Gather", self._constant(labels), self._codes(prediction), name=_OUTPUTS[0])
        self._op("Identity", self._side_by_side(*chances), name=_OUTPUTS[1])
        outputs = [self._info(_OUTPUTS[0], is_text), self._info(_OUTPUTS[1], False, len(classes))]
        inputs = [self._inputs[name] for name in self._names]
        used = {name for node in self._nodes for name in node.input}
        constants = [each for each in self._constants if each.name in used]
        graph = helper.make_graph(self._nodes, "logitry", inputs, outputs, constants)
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="logitry",
        )

    def _spell(self, node: Node) -> str:
        operation, value = node.operation, node.value
        parts = [self._values[x] for x in node.arguments]
        is_text = any(x in self._is_text for x in node.arguments[:1])
        if operation == "constant":
            return self._constant(value.code if isinstance(value, Level) else value)
        if operation in ("number", "boolean", "text"):
            self._is_text |= {node} if operation == "text" else set()
            return self._input(value, operation == "text")
        if operation == "length":  # The shape of the input says it.
            return self._constant(value[1])
        if operation == "entry":
            lists = self._input(value[0], False, value[1])
            return self._op("Gather", lists, self._constant(value[2], np.int64), axis=1)
        if operation == "without":
            self._is_text |= {node} if is_text else set()
            found = self._op("Less", self._places(parts[0], value), self._constant(0, np.int64))
            return self._op("Where", found, parts[0], self._gap(is_text))
        if operation == "match":
            if "" in value:
                raise InputError(
                    f"ONNX would take the level '' of {node.arguments[0].name!r} for a missing "
                    "value. Rename it, or make it null."
                )
            other = node.arguments[1].value
            codes = [level.code for level in value.values()] + [other and other.code]
            return self._op("Gather", self._constant(codes), self._places(parts[0], list(value)))
        if operation == "case":
            pairs = list(zip(parts[::2], parts[1::2], strict=False))[::-1]
            return reduce(lambda rest, pair: self._op("Where", *pair, rest), pairs, parts[-1])
        if operation in ("missing", "known"):
            gaps = self._op(*(("Equal", self._gap(True)) if is_text else ("IsNaN",)), parts[0])
            return gaps if operation == "missing" else self._op("Not", gaps)
        if operation == "<>":
            return self._op("Not", self._op("Equal", *parts))
        if operation == "flag":
            return self._op("Cast", parts[0], to=self._onnx.TensorProto.DOUBLE)
        if operation == "effect":
            return self._effect(node)
        operator = _OPERATORS.get(operation, operation.title())
        if operation in ("all", "any"):
            return reduce(lambda x, y: self._op(operator, x, y), parts)
        return self._op(operator, *parts)

    def _effect(self, node: Node) -> str:
        cells: Cells = node.value
        factors, numbers = node.arguments[: len(cells.labels)], node.arguments[len(cells.labels) :]
        if not factors:
            # As a column, because ONNX Runtime 1.23 cannot multiply no rows by a vector.
            column = self._constant(cells.coefficients.T)
            sums = self._op("MatMul", self._side_by_side(*numbers), column)
            return self._op("Squeeze", sums, self._constant([1], np.int64))
        # One key for each combination of levels. A gap is -1, which is a digit that no key has.
        strides = np.cumprod([1, *(len(labels) + 1 for labels in cells.labels[:-1])])
        digits = [
            self._op("Mul", self._codes(factor), self._constant(stride, np.int64))
            for factor, stride in zip(factors, strides, strict=True)
        ]
        key = reduce(lambda x, y: self._op("Add", x, y), digits)
        table = self._constant(np.vstack([cells.coefficients, np.zeros(len(numbers))]))
        rows = self._op("Gather", table, self._places(key, cells.codes @ strides))
        terms = self._op("Mul", rows, self._side_by_side(*numbers))
        return self._op("ReduceSum", terms, self._constant([1], np.int64), keepdims=0)

    def _stack(self, *nodes: Node) -> str:
        """An (n, len(nodes)) array."""
        n_rows, axis = self._op("Shape", self._names[0], end=1), self._constant([1], np.int64)
        columns = (
            self._op("Expand", self._values[x], n_rows) if x.is_constant else self._values[x]
            for x in nodes
        )
        return self._op("Concat", *(self._op("Unsqueeze", x, axis) for x in columns), axis=1)

    def _codes(self, level: Node) -> str:
        """As integers. A gap is -1, which takes the last entry of a table."""
        x = self._values[level]
        codes = self._op("Where", self._op("IsNaN", x), self._constant(-1), x)
        return self._op("Cast", codes, to=self._onnx.TensorProto.INT64)

    def _places(self, x: str, keys: Any) -> str:
        """The place of each value among the keys, or -1."""
        array = self._onnx.numpy_helper.from_array
        return self._op(
            "LabelEncoder",
            x,
            domain="ai.onnx.ml",
            keys_tensor=array(np.array(keys, object if isinstance(keys[0], str) else None)),
            values_tensor=array(np.arange(len(keys), dtype=np.int64)),
            default_tensor=array(np.array([-1], np.int64)),
        )

    def _gap(self, is_text: bool) -> str:
        return self._constant(np.array("", object) if is_text else None)

    def _input(self, name: str, is_text: bool, *width: int) -> str:
        info = self._info(name, is_text, *width)
        if self._inputs.setdefault(name, info) != info:
            raise InputError(f"ONNX cannot read {name!r} both as labels and as a number.")
        return name

    def _info(self, name: str, is_text: bool, *width: int) -> Any:
        kind = self._onnx.TensorProto.STRING if is_text else self._onnx.TensorProto.DOUBLE
        return self._onnx.helper.make_tensor_value_info(name, kind, ["n", *width])

    def _constant(self, value: Any, dtype: Any = float) -> str:
        is_text = isinstance(value, np.ndarray) and value.dtype == object
        array = value if is_text else np.array(value, dtype)
        self._constants.append(self._onnx.numpy_helper.from_array(array, next(self._free)))
        return self._constants[-1].name

    def _op(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or next(self._free)
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name
