"""The options of a fit as axes, and a few cases that hold every pair of their values."""

import random
from itertools import combinations, product

AXES = {
    "family": "binary softmax ordinal conditional",
    "rows": "plain weights zero_weights offset counts shares class_weight no_intercept",
    "penalty": "none firth ridge lasso elastic_net group_lasso",
    "shape": "free penalty_factor limits monotone",
    "cov": "model HC0 HC1 HC3 cluster survey sampling_weights",
    "storage": "float64 float32 sparse device codes stacked list",
    "source": "memory polars pandas csv parquet stream dask",
    "call": "fit start path estimator",
    "solver": "auto newton lbfgs newton-cg cd dual gd sgd",
    "plan": "small tall wide",
    "stop": "tight loose early",
    "data": "easy scaled shifted collinear redundant rare steep separated outlier wide tall",
}
AXES = {axis: values.split() for axis, values in AXES.items()}

PENALISED = "ridge lasso elastic_net group_lasso"
CORNERED = "lasso elastic_net group_lasso"
SMOOTH_SOLVERS = "newton lbfgs newton-cg dual gd sgd"
OWN_FAMILIES = "ordinal conditional"


def rule(**axes):
    """It holds for a case that has one of the given values on each of these axes."""
    return {axis: values.split() for axis, values in axes.items()}


# What no call can ask for.
UNSAYABLE = [
    rule(call="estimator", family=OWN_FAMILIES),
    rule(call="estimator", rows="offset counts shares"),
    rule(call="estimator", penalty="firth"),
    rule(call="estimator", shape="monotone"),
    rule(call="estimator", cov="HC0 HC1 HC3 cluster survey sampling_weights"),
    rule(call="estimator", source="csv parquet stream"),
    rule(call="estimator", source="memory", storage="codes stacked list"),
    rule(call="path", penalty="none"),
    rule(storage="sparse device", call="fit start"),
    rule(storage="sparse device", source="polars pandas csv parquet stream dask"),
    rule(storage="sparse device", family="conditional"),
    rule(storage="sparse device", rows="offset counts shares no_intercept", call="path"),
    rule(storage="sparse device", cov="cluster survey sampling_weights"),
    rule(storage="list", source="csv"),
    rule(family="conditional", rows="no_intercept"),
    rule(storage="codes", data="scaled shifted collinear outlier"),
]

# What is refused, and words of the reason.
REFUSED = [
    (rule(family=OWN_FAMILIES, penalty="firth"), "derived for a softmax"),
    (rule(family=OWN_FAMILIES, cov="HC3"), "no leverage"),
    (rule(family=OWN_FAMILIES, solver="dual gd sgd"), "rows of a softmax"),
    (rule(family="ordinal", rows="no_intercept"), "cut-points"),
    (rule(family="conditional", rows="class_weight"), "judged together"),
    (rule(family="conditional", rows="counts shares"), "a row for each"),
    (rule(penalty="firth", shape="limits monotone"), "firth=True does not take"),
    (rule(penalty="firth", rows="class_weight"), "firth=True does not take"),
    (rule(penalty="firth", call="start"), "firth=True does not take"),
    (rule(penalty="firth", call="path"), "only to unpenalised"),
    (rule(penalty="firth", solver=SMOOTH_SOLVERS + " cd"), "solver of its own"),
    (rule(penalty="none firth", shape="penalty_factor"), "scales a penalty"),
    (rule(penalty=PENALISED, cov="HC0 HC1 HC3 cluster"), "only to unpenalised"),
    (rule(penalty=PENALISED, cov="survey"), "no standard errors"),
    (rule(rows="weights zero_weights", cov="survey sampling_weights"), "sampled once"),
    (rule(penalty=CORNERED, solver=SMOOTH_SOLVERS), "smooth objective"),
    (rule(shape="limits monotone", solver=SMOOTH_SOLVERS), "smooth objective"),
    (rule(solver="dual", penalty="none"), "dual"),
    (rule(solver="dual", shape="penalty_factor", call="fit start estimator"), "dual"),
    (rule(storage="list", shape="monotone"), "none of those"),
]


def holds(found, case):
    return all(case.get(axis) in values for axis, values in found.items())


def pairs_of(case):
    return {frozenset(pair) for pair in combinations(case.items(), 2)}


def completed(given, rules, wanted, rng):
    """Fill in the other axes, so as to break no rule and to meet many of the pairs wanted."""
    if any(holds(each, given) for each in rules):
        return None
    for _ in range(8):
        case = dict(given)
        for axis in rng.sample(
            [axis for axis in AXES if axis not in given], len(AXES) - len(given)
        ):
            near = (each for each in rules if axis in each)
            barred = {v for r in near if holds(r, case | {axis: r[axis][0]}) for v in r[axis]}
            values = [v for v in rng.sample(AXES[axis], len(AXES[axis])) if v not in barred]
            if not values:
                break
            case[axis] = max(
                values, key=lambda v: sum(frozenset({(axis, v), o}) in wanted for o in case.items())
            )
        else:
            return {axis: case[axis] for axis in AXES}
    return None


def covering(seed):
    """Return cases that should be fitted, among which is every pair of values that can be."""
    rng, rules, cases = random.Random(seed), UNSAYABLE + [each for each, _ in REFUSED], []
    pairs = [
        dict(zip(axes, values, strict=True))
        for axes in combinations(AXES, 2)
        for values in product(*(AXES[axis] for axis in axes))
    ]
    wanted = {frozenset(pair.items()) for pair in pairs}
    for pair in rng.sample(pairs, len(pairs)):
        if frozenset(pair.items()) in wanted and (case := completed(pair, rules, wanted, rng)):
            cases.append(case)
            wanted -= pairs_of(case)
    return cases


def refusals(seed):
    """Yield a case for each combination that is refused, with nothing else wrong in it."""
    rng = random.Random(seed)
    for found, reason in REFUSED:
        others = UNSAYABLE + [each for each, _ in REFUSED if each is not found]
        for values in product(*found.values()):
            given = {"data": "easy", "storage": "float64"} | dict(zip(found, values, strict=True))
            # An estimator passes over some names of solvers, as scikit-learn's users expect.
            if case := completed(given, [*others, rule(call="estimator")], (), rng):
                yield case, reason
