"""Cross-validation of `alpha`."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.datasets import Block, Dataset, Totals
from logitry.datasets.dataset import groups
from logitry.errors import InputError
from logitry.families import Family, logit
from logitry.fitted.fitted import ValidationCurve
from logitry.fitting.estimate import alpha_grid, estimate_path
from logitry.fitting.folds import Folds
from logitry.fitting.relearning import Relearner
from logitry.fitting.resampling import HeldOut, resample
from logitry.fitting.settings import Settings
from logitry.matrices import Array, Scaling

# The fits of a path are scored in one pass, up to this many coefficients.
SCORED_TOGETHER = 1 << 20


def validation_curve(
    dataset: Dataset,
    settings: Settings,
    folds: Folds | int = 10,
    alphas: Array | None = None,
    relearner: Relearner[Settings] | None = None,
) -> ValidationCurve:
    """Return the weighted held-out loss along a descending grid of alphas."""
    folds = folds if isinstance(folds, Folds) else Folds.of(dataset, folds, seed=0)
    grid = alpha_grid(dataset, settings) if alphas is None else np.asarray(alphas, dtype=float)
    family = settings.family or logit(dataset.n_classes)

    def losses(training: Dataset, held_out: HeldOut, own: Settings | None) -> tuple[float, Array]:
        # A class that is wholly held out cannot be learned at any alpha, so it does not judge them.
        judges = ~held_out.absent
        weigh = partial(_weight, family, judges)
        # Sets whose outcome does not vary weigh nothing, and may be all that training has.
        if not (weight := held_out.reduce(weigh)) or (
            family.in_sets and not training.reduce(weigh)
        ):
            return 0, np.empty(0)
        quiet = replace(own or settings, progress=False)
        fits = (each.coefficients for each in estimate_path(training, quiet, grid, polish=False))
        scorers = (
            partial(_summed_losses, family, judges, batch)
            for batch in groups(fits, np.size, SCORED_TOGETHER)
        )
        summed = list(map(held_out.reduce, scorers))
        return float(weight), np.concatenate(summed) / weight

    by_fold = resample(
        losses,
        folds.dealt(dataset),
        folds.splits(),
        settings.progress,
        settings.plan,
        relearner and relearner.dealt(folds),
    )
    if len(scored := [each for each in by_fold if each[0]]) < 2:
        need = "a class with at least two rows, in different clusters if there are clusters"
        if family.in_sets:
            need = "sets whose outcome varies in at least two folds"
        raise InputError(f"Cross-validation needs {need}. Give alpha a number instead.")
    weights, by_alpha = map(np.array, zip(*scored, strict=True))
    return _curve(grid, by_alpha, weights)


def _curve(alphas: Array, losses: Array, weights: Array) -> ValidationCurve:
    mean = np.average(losses, axis=0, weights=weights)
    error = np.sqrt(np.average((losses - mean) ** 2, axis=0, weights=weights) / (len(losses) - 1))
    best = mean.argmin()
    one_se = alphas[mean <= mean[best] + error[best]].max()
    return ValidationCurve(alphas, mean, error, float(alphas[best]), float(one_se))


def _judging(family: Family, judges: Array, block: Block) -> Block:
    return family.arranged(block if judges.all() else block.rows(judges[block.labels].nonzero()[0]))


def _weight(family: Family, judges: Array, block: Block) -> float:
    return family.cases(Totals.of(_judging(family, judges, block), family.n_labels)[2]).sum()


def _summed_losses(family: Family, judges: Array, fits: list[Array], block: Block) -> Array:
    block = _judging(family, judges, block)
    unscaled, fits = Scaling.identity(block.X.shape[1]), list(map(family.compact, fits))
    return np.array([family.loss_and_gradient(block, unscaled, each)[0] for each in fits])
