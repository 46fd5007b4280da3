"""What to write in place of the notation of other packages.

The nearest spelling is no guide here: `rcs` is not a slip for `cos`, nor `strata` for `sqrt`.
"""

GROUPS = (
    "There are no random effects, and no groups after a bar. Give each group a term with C(g), or "
    "allow for the groups in the standard errors with cluster=."
)
TRIALS = (
    "For successes out of trials, add a column of their proportion, make it the outcome, and name "
    "the trials with weights=."
)

_ADVICE = {
    "rcs cr": "A restricted cubic spline is a natural one: k knots are ns(x, df=k - 1).",
    "s te ti lo pspline spline smooth fp": "For a smooth curve, write ns(x, df=4).",
    "lsp": "For a linear spline, write bs(x, knots=[30, 50], degree=1).",
    "pol": "For a polynomial, write poly(x, 2).",
    "pow power square": "For a power, write I(x^2).",
    "ln": "The natural logarithm is log(x).",
    "strata strat": (
        "There is no conditional likelihood. For a few large strata, give each a term with C(g). "
        "For small matched sets that would be biased."
    ),
    "cluster": "Name the clusters with the option cluster=, not in the formula.",
    "weights": "Name the weights with the option weights=, not in the formula.",
    "offset": "Give an offset with the option offset=, not in the formula.",
    "frailty re random Error": GROUPS,
    "cbind trials": TRIALS,
    "Surv": "Survival times are not modelled. The outcome can be whether the event happened.",
    "c i catg ordered as.ordered as.character": "For a categorical column, write C(x).",
    "relevel": "For another reference level, write C(x, ref='b').",
    "interaction": "For an interaction, write a:b.",
    "scale center standardize zscore": "Write the numbers out, as in I((x - 50) / 10).",
    "cut cut2 qcut ifelse where": (
        "For a threshold, write I(x >= 65). For bins, add a column of labels to the data."
    ),
    "as.numeric as.integer is.na lag diff pmin pmax min max clip mean round floor logit": (
        "Compute it as a new column of the data."
    ),
}
FUNCTIONS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

SYMBOLS = {
    "&": "For an interaction, write a:b. For two conditions, write I((a > 0) * (b > 0)).",
    "#": "For an interaction, write a:b, or a * b to have the main effects too.",
    "%": "For b within a, write a / b. There is no %in%, and no remainder.",
}
# After a comparison, a bar means "or".
EITHER = "For either of two conditions, write I((a > 0) + (b > 0) > 0)."
