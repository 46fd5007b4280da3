"""Frozen dataclasses to JSON values and back, guided by their type hints.

The file never names a type to build: the hints alone decide, and whatever does not match them
exactly is refused. That is why a model file cannot run code.
"""

import base64
import math
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from logitry.data.formulas.expressions import Expression
from logitry.data.formulas.tokens import parse_expression
from logitry.errors import InputError

# JSON has no way to write these as numbers.
_NOT_FINITE = ("inf", "-inf", "nan")
_ARRAY_TYPES = {"float": float, "int": int, "bool": bool}
# Longer arrays are packed: nobody reads them by eye, and their digits would take seconds.
_MOST_SPELLED = 100_000
_SCALARS = (bool, int, float, str, NoneType)


def to_json(value: Any, hint: Any = None) -> Any:
    """Where the hint allows several dataclasses, the record says which it is under "type"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, np.ndarray):
        return _array_to_json(value)
    if isinstance(value, Expression):
        return str(value)
    if hasattr(value, "__dataclass_fields__"):
        tag = {"type": _tag(type(value))} if len(_records_among(hint)) > 1 else {}
        hints = _field_hints(value.__class__)
        return tag | {name: to_json(getattr(value, name), hints[name]) for name in hints}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if set(map(type, value)) <= {str, int}:  # A million levels need no visit each.
        return list(value)
    return [to_json(item, next(iter(get_args(hint)), None)) for item in value]


def from_json(value: Any, hint: Any, where: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return _from_union(value, arguments, where)
    if origin is Literal:
        _expect(type(value) is str and value in arguments, where, f"one of {arguments}")
        return value
    if origin is tuple:
        return _from_list(value, arguments, where)
    if origin is dict:
        _expect(type(value) is dict, where, "an object")
        return {key: from_json(item, arguments[1], where) for key, item in value.items()}
    if hint is np.ndarray:
        return _array_from_json(value, where)
    if hint is Expression:
        return parse_expression(from_json(value, str, where))
    if is_dataclass(hint):
        return _from_object(value, hint, where)
    if hint is float and (value in _NOT_FINITE or (type(value) is int and abs(value) < 2**63)):
        return float(value)
    _expect(type(value) is hint, where, f"of type {hint.__name__}")
    _expect(hint is not int or abs(value) < 2**63, where, "a smaller number")
    return value


def _from_union(value: Any, options: tuple[Any, ...], where: str) -> Any:
    if type(value) in options:
        return value
    options = tuple(option for option in options if option is not NoneType)
    if len(options) == 1:
        return from_json(value, options[0], where)
    for record in filter(is_dataclass, options):
        if type(value) is dict and value.get("type") == _tag(record):
            return _from_object({key: value[key] for key in value if key != "type"}, record, where)
    raise InputError(f"{where} is of the wrong type")


def _from_list(value: Any, hints: tuple[Any, ...], where: str) -> tuple[Any, ...]:
    _expect(type(value) is list, where, "a list")
    if hints[-1] is Ellipsis:
        if str in (hints[0], *get_args(hints[0])) and set(map(type, value)) == {str}:
            return tuple(value)
        hints = hints[:1] * len(value)
    _expect(len(value) == len(hints), where, f"a list of {len(hints)}")
    return tuple(from_json(item, hint, where) for item, hint in zip(value, hints, strict=True))


def _from_object(value: Any, record: Any, where: str) -> Any:
    hints = _field_hints(record)
    _expect_fields(value, hints.keys(), where)
    return record(
        **{name: from_json(value[name], hints[name], f"{where}.{name}") for name in hints}
    )


def _array_to_json(array: np.ndarray) -> dict[str, Any]:
    kind = {"f": "float", "b": "bool"}.get(array.dtype.kind, "int")
    values: Any
    if kind == "float" and array.size > _MOST_SPELLED:
        values = base64.b64encode(array.astype("<f8").tobytes()).decode()
    else:
        values = array.ravel().tolist()
        for place in np.flatnonzero(~np.isfinite(array)):
            values[place] = str(values[place])
    return {"type": kind, "shape": list(array.shape), "values": values}


def _array_from_json(value: Any, where: str) -> np.ndarray:
    _expect_fields(value, {"type", "shape", "values"}, where)
    kind = _ARRAY_TYPES[from_json(value["type"], Literal["float", "int", "bool"], f"{where}.type")]
    shape, values = from_json(value["shape"], tuple[int, ...], f"{where}.shape"), value["values"]
    is_usable = len(shape) <= 3 and min(shape, default=0) >= 0
    _expect(is_usable and math.prod(size or 1 for size in shape) < 2**40, where, "a real array")
    if kind is float and type(values) is str:
        array = _unpack(values, where)
    else:
        _expect(type(values) is list, where, "an array with a list of values")
        array = np.array([from_json(item, kind, where) for item in values], dtype=kind)
    _expect(array.size == math.prod(shape), where, f"of shape {shape}")
    return array.reshape(shape)


def _unpack(text: str, where: str) -> np.ndarray:
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float)
    except ValueError:
        raise InputError(f"{where} must be floats in base 64") from None


def _expect_fields(value: Any, names: Any, where: str) -> None:
    _expect(type(value) is dict, where, "an object")
    if absent := names - value.keys():
        raise InputError(f"{where} has no field {min(absent)!r}")
    if extra := value.keys() - names:
        raise InputError(f"{where} has the unknown field {min(extra)[:40]!r}")


def _expect(holds: bool, where: str, what: str) -> None:
    if not holds:
        raise InputError(f"{where} must be {what}")


@cache
def _field_hints(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in fields(record) if field.init}


def _records_among(hint: Any) -> list[Any]:
    return list(filter(is_dataclass, get_args(hint)))


def _tag(record: Any) -> str:
    return record.__name__.lower()
