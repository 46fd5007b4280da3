import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import logitry
from logitry import InputError, Model, geometry, plot, theory
from logitry.plot.style import COLOURS, INK

ROOT = Path(__file__).parents[2]
BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]
FORMULA = "sex ~ bill_length_mm + bill_depth_mm + species"


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


@pytest.fixture(scope="module")
def penguins():
    return pl.read_csv(ROOT / "examples/penguins.csv", null_values="NA").drop_nulls()


def outline(ax):
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    black = [each for each in sets if to_hex(each.get_edgecolor()[0]) == INK]
    return np.vstack([path.vertices for each in black for path in each.get_paths()])


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_region_has_the_colour_of_the_class_that_wins_there(ax):
    model = Model.from_coefficients([[1, 0], [-1, 1], [0, -1]], [0, 0.3, 0])
    assert plot.decision_regions(model, pairwise=True, ax=ax) is ax
    points = np.random.default_rng(0).uniform(-2.9, 2.9, size=(200, 2))
    points = points[np.abs(geometry.signed_distance(model, points)).min(axis=1) > 0.05]
    areas = [each for each in ax.collections if getattr(each, "filled", False)]
    assert len(areas) == 3
    for area in areas:
        k = COLOURS.index(to_hex(area.get_facecolor()[0]))
        assert (area.get_paths()[0].contains_points(points) == (model.predict(points) == k)).all()


def test_a_slice_through_transforms_and_factors_draws_the_true_boundary(ax, penguins):
    model = logitry.fit(penguins, "sex ~ log(body_mass_g - 2650) + bill_depth_mm + species")
    plot.decision_regions(model, penguins, at={"species": "Gentoo"}, threshold=0.8, ax=ax)
    mass, depth = outline(ax).T
    rows = {"body_mass_g": mass, "bill_depth_mm": depth, "species": ["Gentoo"] * len(mass)}
    assert_allclose(model.predict_proba(rows)[:, 1], 0.8, atol=1e-3)
    assert ax.get_title("left") == "Slice at species = Gentoo"
    assert entries(ax) == ["female", "male"]


def test_a_grid_stays_within_the_rows_where_a_transform_ends_just_beyond_them(ax):
    rows = {"x": np.geomspace(0.01, 5, 40), "z": np.arange(40) % 7, "y": np.arange(40) % 2}
    plot.decision_regions(logitry.fit(rows, "y ~ log(x) + z"), rows, ax=ax)
    assert_allclose(ax.get_xlim(), [0.01, 5])


@pytest.mark.parametrize(("slope", "labels"), [(2, 6), (2000, 0)])
def test_contours_that_would_lie_on_the_boundary_are_left_out(ax, slope, labels):
    plot.decision_regions(Model.from_coefficients([slope, 0.1], 0), ax=ax)
    assert len(ax.texts) == labels


def test_an_odds_ratio_near_one_keeps_its_digits(ax):
    model = Model.from_coefficients(np.log([1.0000312, 0.9957, 1.25]), 0)
    (figures,) = plot.odds_ratios(model, ax=ax).child_axes
    assert [text.get_text() for text in figures.get_yticklabels()] == [
        "1.000031",
        "0.9957",
        "1.25",
    ]


def test_no_penalty_has_a_place_on_the_validation_curve(ax, penguins):
    X, y = penguins.select("bill_depth_mm"), penguins["species"] == "Gentoo"
    estimator = logitry.LogisticRegressionCV(Cs=[np.inf, 1e-4, 1e-3])
    curve, chosen = plot.validation_curve(estimator.fit(X, y), ax=ax).lines
    assert curve.get_xdata()[-1] == chosen.get_xdata()[0] == ax.get_xticks()[-1]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0.0001", "0.001", "∞"]


def test_other_inputs_are_held_at_their_medians_and_many_rows_are_sampled(ax):
    X = np.random.default_rng(0).normal(loc=[0, 5, 0], size=(6000, 3))
    model = Model.from_coefficients([1, 2, 3], -10)
    plot.decision_regions(model, X, model.predict(X), features=(2, "x0"), ax=ax)
    x2, x0 = outline(ax).T
    assert_allclose(x0 + 2 * np.median(X[:, 1]) + 3 * x2, 10, atol=1e-9)
    assert ax.get_legend().get_title().get_text() == "5,000 of 6,000 rows"


def test_the_hatched_area_is_the_ambiguous_one(ax, penguins):
    X, y = penguins.select("bill_length_mm", "bill_depth_mm"), penguins["species"]
    estimator = logitry.LogisticRegression(multi_class="ovr").fit(X, y)
    plot.ambiguous_regions(estimator, X, y, ax=ax)
    (area,) = (each for each in ax.collections if getattr(each, "hatches", [None])[0])
    inside = sum(
        type(area.get_paths()[0])(ring).contains_points(X.to_numpy()) for ring in area.allsegs[0]
    )
    assert inside.any()
    assert (inside != geometry.ambiguous(estimator, X)).sum() <= 2  # Within a cell of a line.


def test_names_are_shown_as_they_are_written(ax):
    model = Model.from_coefficients([1, 1], 0, ["_no", "$5^$"], ["a $x^$", "b"])
    plot.decision_regions(model, ax=ax).figure.canvas.draw()
    assert entries(ax) == [" _no", r"\$5^\$"]


def test_the_feasible_region_of_and_is_a_triangle_and_xor_has_none(ax):
    plot.weight_space(BITS, [0, 0, 0, 1], at=[-3, 2, 2], ax=ax)
    (region,) = ax.patches
    assert {tuple(corner) for corner in region.get_xy().round(9)} == {(0, 3), (3, 0), (3, 3)}
    other = plot.weight_space(BITS, [0, 1, 1, 0])
    assert not other.patches
    assert "nothing here is feasible" in other.get_title("left")


def test_losses_of_a_negative_example(ax):
    a, loss = plot.losses(0, ax=ax).lines[0].get_data()
    assert_allclose(loss, np.logaddexp(0, a))


def test_paths_and_gaps_are_those_of_the_runs(ax):
    risk = theory.Risk([0, 1, 2, 3, 4], [0, 1, 0, 1, 1])
    runs = [theory.minimize(risk, "gd", tol=1e-4), theory.minimize(risk, "newton")]
    assert_allclose(plot.solver_paths(risk, runs, ax=ax).lines[0].get_xydata(), runs[0].path)
    gaps = plot.convergence({"mine": runs[0], "exact": runs[1]}).lines[0].get_ydata()
    assert_allclose(
        gaps, 1 - runs[1].report.objective / np.array(runs[0].report.history), atol=1e-9
    )
    assert entries(ax) == ["gd", "newton"]


def test_a_coefficient_path(ax, penguins):
    path = logitry.fit_path(penguins, "species ~ bill_length_mm + bill_depth_mm", n_alphas=5)
    plot.coefficient_path(path, label="Gentoo", terms="bill_depth_mm", ax=ax)
    assert_allclose(ax.lines[-1].get_xydata(), [(m.alpha, m.coef[2, 1]) for m in path])
    with pytest.raises(InputError, match="label="):
        plot.coefficient_path(path)


def test_a_validation_curve_marks_both_choices(ax, penguins):
    model = logitry.fit(penguins, "sex ~ bill_depth_mm", alpha="cv-1se")
    curve, best, one_se = plot.validation_curve(model, ax=ax).lines
    assert curve.get_xdata()[curve.get_ydata().argmin()] == best.get_xdata()[0]
    assert one_se.get_xdata()[0] == model.alpha


@pytest.mark.parametrize("legacy", [True, False])
def test_the_scores_of_a_cross_validated_estimator(ax, penguins, legacy):
    options = {"Cs": [1, 1e-4, 1e-2], "scoring": "neg_log_loss", "use_legacy_attributes": legacy}
    estimator = logitry.LogisticRegressionCV(**options).fit(penguins[:, 2:5], penguins["sex"])
    curve, chosen = plot.validation_curve(estimator, ax=ax).lines
    assert list(curve.get_xdata()) == [1e-4, 1e-2, 1]
    assert curve.get_xdata()[curve.get_ydata().argmax()] == chosen.get_xdata()[0]


def test_a_forest_plot_shows_the_table(ax, penguins):
    model = logitry.fit(penguins, FORMULA)
    plot.odds_ratios(model, 0.9, terms=["bill_depth_mm"], ax=ax)
    row = model.coefficients(0.9).row(2, named=True)
    _, interval, point = ax.lines
    assert_allclose(interval.get_xdata(), np.exp([row["ci_low"], row["ci_high"]]))
    assert_allclose(point.get_xdata(), row["odds_ratio"])
    assert ax.get_xlabel() == "odds ratio for sex: male against female, with 90% interval"


def test_a_forest_plot_says_what_is_infinite_or_redundant(ax):
    x = np.array([1.0, 2, 3, 4, 5, 6])
    rows = {"x": x, "twice": 2 * x, "g": list("aaaabb"), "y": [0, 1, 0, 1, 1, 1]}
    with pytest.warns(logitry.LogitryWarning):
        model = logitry.fit(rows, "y ~ x + twice + g")
    (figures,) = plot.odds_ratios(model, ax=ax).child_axes
    shown = [label.get_text() for label in figures.get_yticklabels()]
    assert shown[1:] == ["not estimable", "1 (reference)", "∞"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, rows: plot.decision_regions(m, features=["bill_lenght_mm", 1]), "Did you mean"),
        (lambda m, rows: plot.decision_regions(m, features=["species", 1]), "two different"),
        (lambda m, rows: plot.decision_regions(m, at={"bill_depth_mm": 3}), "are the axes"),
        (lambda m, rows: plot.decision_regions(m, at={"species": "Emperor"}), "Emperor"),
        (lambda m, rows: plot.decision_regions(m, rows, rows["island"]), "never seen"),
        (lambda m, rows: plot.decision_regions(m, limits=(0, 1)), "limits is"),
        (lambda m, rows: plot.validation_curve(m), 'alpha="cv"'),
        (lambda m, rows: plot.coefficient_path(m), "fit_path"),
        (lambda m, rows: plot.odds_ratios(m, terms=["age"]), "no term 'age'"),
        (lambda m, rows: plot.convergence([]), "no runs"),
        (lambda m, rows: plot.weight_space(BITS, [0, 0, 0, 1], plane=(1, 3)), "from 0 to 2"),
    ],
)
def test_refusals(call, words, penguins):
    with pytest.raises(InputError, match=words):
        call(logitry.fit(penguins, FORMULA), penguins)


def test_the_script_saves_each_blocks_figure_under_the_next_image(ax, tmp_path):
    page = (
        "```python\nimport matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\n```\n"
        "![](images/small.png) ```python\nplt.figure(figsize=(2, 1))\n``` ![](images/wide.png)"
    )
    small, wide = runpy.run_path(str(ROOT / "docs/figures.py"))["draw"](page, tmp_path)
    assert (small.name, wide.name) == ("small.png", "wide.png")
    assert plt.imread(wide).shape[1] == 2 * plt.imread(small).shape[1]


@pytest.mark.filterwarnings("ignore::logitry.DataWarning")
def test_a_file_is_drawn_as_it_was_read_for_the_fit(tmp_path, ax):
    rows = "1,2,a 2,1,a 3,3,b 2,3,a 1,3,b 3,1,a 2,2,b -99,2,b"
    (tmp_path / "rows.csv").write_text("\n".join(["u,v,y", *rows.split()]))
    model = logitry.fit(tmp_path / "rows.csv", target="y", alpha=0.1, na=["-99"])
    plot.decision_regions(model, tmp_path / "rows.csv", ax=ax)
    assert ax.get_xlim()[0] > -5
