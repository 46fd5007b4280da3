"""All that is known of one fit. It is read-only, all the way down."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, NoReturn

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.schema import Schema
from logitry.data.tables.columns import Label
from logitry.errors import InputError
from logitry.fitted.fingerprint import Fingerprint
from logitry.fitted.one_row import OneRow
from logitry.inference import Inference, Redundancy, wording
from logitry.solvers import Report

# Beyond this, the difference of two coefficients, or the sum of a few, would overflow.
_LARGEST = 1e307


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """The held-out cross-entropy at each of the `alphas`, and its standard error over the folds.

    `best` is the alpha of least loss; `one_se` is the largest within one standard error of it.
    """

    alphas: np.ndarray
    mean_loss: np.ndarray
    std_error: np.ndarray
    best: float
    one_se: float

    def __post_init__(self) -> None:
        shapes = {np.shape(each) for each in (self.alphas, self.mean_loss, self.std_error)}
        if len(shapes) > 1 or np.ndim(self.alphas) != 1:
            raise InputError("A validation curve needs one loss and one error for each alpha.")


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """`Model` documents the fields."""

    schema: Schema
    coef: np.ndarray
    intercept: np.ndarray
    alpha: float = 0.0
    l1_ratio: float = 0.0
    firth: bool = False
    n_rows: int = 0
    n_dropped: int = 0
    total_weight: float = 0.0
    log_likelihood: float | None = None
    training_error_rate: float | None = None
    baseline_error_rate: float | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    report: Report | None = None
    inference: Inference | None = None
    validation: ValidationCurve | None = None
    fingerprint: Fingerprint | None = None
    # New fields go last, with a default: the pickles of 0.1.0 give these by position.
    term_sums: tuple[float, ...] | None = None
    term_means: np.ndarray | None = None  # In training, which contributions are measured from.
    class_totals: tuple[float, ...] | None = None
    residual_deviance: float | None = None
    residual_df: int | None = None
    pseudo_log_likelihood: float | None = None
    n_sets: int | None = None
    n_uninformative_sets: int | None = None
    group_lasso: bool = False
    at_limit: tuple[str, ...] | None = None
    class_weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        width, n_columns = self.schema.width, self.schema.design.n_columns
        shapes = {"coef": (self.schema.family.width, n_columns), "intercept": (width,)}
        for name, shape in shapes.items():
            values = np.array(getattr(self, name), dtype=float, order="C")
            if values.shape != shape:
                raise InputError(f"{name} must have the shape {shape}, not {values.shape}.")
            if not (np.abs(values) < _LARGEST).all():
                raise InputError(f"{name} must be finite, and less than {_LARGEST:g} in size.")
            object.__setattr__(self, name, values)
        if self.schema.ordered and (np.diff(self.intercept) > 0).any():
            raise InputError("The cut-points of an ordinal model must rise.")
        for name in ("dropped", "left_out"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))
        for part in (self.coef, self.intercept, self.term_means, self.inference, self.validation):
            _freeze(part)
        for name in ("class_totals", "class_weights"):
            if (each := getattr(self, name)) is not None and len(each) != len(self.classes):
                raise InputError(f"{name} must have one number for each class.")
        for name in ("term_sums", "term_means"):
            if (each := getattr(self, name)) is not None and np.shape(each) != (n_columns,):
                raise InputError(f"{name} must have one number for each term.")
        if self.inference is not None:
            self.inference.check((1 + n_columns, width), len(self.classes))

    @property
    def classes(self) -> tuple[Label, ...]:
        """The reference class, then the others in order."""
        return self.schema.classes

    @property
    def terms(self) -> tuple[str, ...]:
        """The name of each column of `coef`."""
        return self.schema.design.terms

    @property
    def family(self) -> str:
        return self.schema.family.name

    @property
    def cut_points(self) -> np.ndarray | None:
        """Of an ordinal model: logit P(y ≤ k) = cut_points[k] - coef · x."""
        return -self.intercept if self.schema.ordered else None

    @property
    def n_parameters(self) -> int | None:
        """The number of estimable coefficients, which a penalised model does not have."""
        return None if self.inference is None else self.inference.n_parameters

    @property
    def aic(self) -> float | None:
        return self._criterion(2.0)

    @property
    def bic(self) -> float | None:
        return self._criterion(math.log(self.total_weight)) if self.total_weight > 0 else None

    @cached_property
    def _parameters(self) -> np.ndarray:
        """(1 + p, width), with the intercepts first."""
        slopes = np.broadcast_to(self.coef.T, (self.coef.shape[1], len(self.intercept)))
        return np.ascontiguousarray(np.vstack([self.intercept, slopes]))

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.schema, self._parameters)

    @property
    def _slopes(self) -> range:
        """The columns of the parameters whose slopes are reported. Cut-points share theirs."""
        width = self.schema.family.width
        return range(width > 1 and self.inference is not None, width)

    @property
    def _intercept_names(self) -> list[str]:
        if self.schema.ordered:
            return wording.cut_names(self.classes)
        return ["Intercept"] * self.schema.intercept

    def _refuse_family(self, what: str, **reasons: str) -> None:
        if reason := reasons.get(self.family):
            raise InputError(f"{what} are not defined for family={self.family!r}, {reason}")

    @property
    def _redundant(self) -> tuple[Redundancy, ...]:
        return self.inference.redundant if self.inference else ()

    @property
    def _df(self) -> int | None:
        return self.inference.df if self.inference else None

    @property
    def _maximum(self) -> float | None:
        """The weighted log-probability of the training rows, whether a likelihood or not."""
        return self.pseudo_log_likelihood if self.schema.survey else self.log_likelihood

    @property
    def _why_no_likelihood(self) -> str | None:
        if self.inference and self.inference.class_weighted:
            return wording.CLASS_WEIGHTED
        return wording.SURVEY if self.schema.survey else None

    def _criterion(self, price: float) -> float | None:
        if self.log_likelihood is None or self.inference is None or self._why_no_likelihood:
            return None
        return price * self.inference.n_parameters - 2 * self.log_likelihood


class FrozenDict(dict[str, Any]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A model cannot be changed. Make a copy of this dict with dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def _freeze(value: Any) -> None:
    """Lock an array, or every array within a dataclass."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for each in fields(value):
            _freeze(getattr(value, each.name))


def fitted_in(given: Any) -> Any:
    """A model itself, or the one that a fitted estimator has as `model_`, or else None."""
    model = getattr(given, "model_", given)
    return model if isinstance(model, Fitted) else None
