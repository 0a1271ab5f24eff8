import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from trueridge import KernelRidge, KernelRidgeCV, SearchDisplay, kernels

ANY_EDGE = pytest.mark.filterwarnings("ignore:The best .* edge of the grid")


def sample(rows=80, noise=0.1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=rows)


@parametrize_with_checks([KernelRidgeCV()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern", "poly"])
def test_columns_in_different_units_are_standardised(kernel):
    X, y = sample(200)
    X *= [1e-3, 1, 1e3]
    model = KernelRidgeCV(kernel=kernel).fit(X[:150], y[:150])
    assert model.scaling_ == "standard"
    assert model.score(X[150:], y[150:]) > 0.7
    plain = KernelRidge(model.alpha_, kernel=kernel, gamma=model.gamma_, fit_intercept=True)
    np.testing.assert_array_equal(plain.fit(X[:150], y[:150]).predict(X), model.predict(X))


def test_faint_columns_of_noise_are_left_faint():
    X, y = sample()
    X = np.hstack([X, 1e-3 * np.random.default_rng(1).normal(size=(80, 20))])
    model = KernelRidgeCV().fit(X, y)
    assert model.scaling_ == "none"
    assert isinstance(model.gamma_, float)
    assert set(model.cv_results_["scaling"]) == {"none", "standard"}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_column_is_ignored(form):
    X, y = sample()
    model = KernelRidgeCV(scaling="standard").fit(form(np.c_[X, np.full(80, 0.1)]), y)
    np.testing.assert_allclose(model.gamma_[:3], KernelRidgeCV(scaling="standard").fit(X, y).gamma_)
    assert model.gamma_[3] == 0


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_rescaling_changes_only_the_units(kernel):
    X, y = sample()
    model = KernelRidgeCV(kernel=kernel).fit(X, y)
    scaled = KernelRidgeCV(kernel=kernel).fit(X * 3e4, y * 7e-5, sample_weight=11.0)
    np.testing.assert_allclose(scaled.predict(X * 3e4) / 7e-5, model.predict(X), atol=1e-6)


def test_shifting_changes_only_the_origin():
    X, y = sample()
    model = KernelRidgeCV().fit(X, y)
    shifted = KernelRidgeCV().fit(X + 1.7e9, y + 1000)
    np.testing.assert_allclose(shifted.predict(X + 1.7e9) - 1000, model.predict(X), atol=1e-4)


def test_default_gammas_extend_past_the_first_scan():
    """An outlier inflates the unit of gamma's grid."""
    X = np.r_[np.linspace(0, 1, 100), 3000][:, None]
    y = np.sin(20 * X[:, 0])
    model = KernelRidgeCV().fit(X, y, sample_weight=np.r_[np.ones(100), 0.1])
    assert model.gamma_ * X.var() > 1e5
    assert np.abs(model.predict(X[:99] + 0.005) - np.sin(20 * X[:99, 0] + 0.1)).max() < 0.05


@pytest.mark.parametrize(
    "target", [lambda X: X[:, 0], lambda X: np.sin(X[:, 0]), lambda X: 0 * X[:, 0]]
)
@pytest.mark.parametrize("solver", ["auto", "iterative"])
def test_targets_without_noise_are_certified(target, solver):
    X, _ = sample(50)
    model = KernelRidgeCV(solver=solver).fit(X[:, :1], target(X))
    assert model.certificate_.status == "certified"
    assert np.abs(model.predict(X[:, :1]) - target(X)).max() < 0.01


def test_gamma_is_narrowed_on_a_subsample():
    X, y = sample(800)
    table = pd.DataFrame(KernelRidgeCV().fit(X, y).cv_results_)
    counts = table.groupby("n_samples")["gamma"].nunique()
    assert counts[800] < counts[500] / 2
    assert table[table["chosen"]][["n_samples", "kind"]].values.tolist() == [[800, "exact"]]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"alphas": [10, 100, 1000]}, "alpha is 10, .* smaller"),
        ({"alphas": [1e-9, 1e-7], "gammas": [0.1]}, "alpha is 1e-07, .* larger"),
        ({"gammas": [10, 100]}, "gamma is 10, .* smaller"),
    ],
)
def test_warns_at_the_edge_of_a_given_grid(grid, message):
    with pytest.warns(UserWarning, match=message):
        KernelRidgeCV(**grid, tol=1.0).fit(*sample(noise=0.5))


@ANY_EDGE
def test_a_repeated_row_at_alpha_zero_does_not_win():
    X, y = sample(30, noise=0.5)
    X[1] = X[0]
    model = KernelRidgeCV([0, 1e-3, 1], gammas=[0.3]).fit(X, y)
    assert model.alpha_ > 0
    assert np.isfinite(model.cv_mse_)


@ANY_EDGE
def test_integers_and_booleans_are_taken_as_floats():
    X, y = sample()
    X = X > 0
    y = np.round(3 * y).astype(int)
    floats = KernelRidgeCV([1.0, 10.0], gammas=[1.0]).fit(1.0 * X, 1.0 * y)
    whole = KernelRidgeCV([10, 1], gammas=[1]).fit(X, y)
    np.testing.assert_array_equal(whole.predict(X), floats.predict(X))


@pytest.mark.parametrize("intercept", [False, True])
def test_integer_weights_are_repeated_rows(intercept):
    X, y = sample(40)
    X *= [1, 10, 100]
    counts = np.random.default_rng(0).integers(0, 4, 40)
    rows = np.repeat(np.arange(40), counts)
    splits = list(KFold(3).split(X))
    repeated = [[np.flatnonzero(np.isin(rows, part)) for part in split] for split in splits]
    weighted = KernelRidgeCV(cv=splits, fit_intercept=intercept).fit(X, y, counts)
    plain = KernelRidgeCV(cv=repeated, fit_intercept=intercept).fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.predict(X), plain.predict(X), atol=1e-7)
    assert weighted.cv_mse_ == pytest.approx(plain.cv_mse_)


def test_single_precision_linear_kernel_matches_primal_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(360, 170)).astype(np.float32)
    y = X @ rng.normal(size=170) + 5 * rng.normal(size=360)
    alphas = np.logspace(-10, 10, 21)
    model = KernelRidgeCV(alphas, kernel="linear").fit(X, y)
    ridge = RidgeCV(alphas)
    assert model.alpha_ == ridge.fit(X.astype(float), y).alpha_
    np.testing.assert_allclose(model.predict(X), ridge.predict(X.astype(float)), atol=1e-8)


def test_linear_kernel_reaches_its_smallest_column():
    X, _ = sample()
    model = KernelRidgeCV(kernel="linear").fit(X * [1e-4, 1, 1e4], X[:, 0])
    assert model.score(X * [1e-4, 1, 1e4], X[:, 0]) > 0.999


@ANY_EDGE
@pytest.mark.parametrize("cv", ["loo", 4])
def test_precomputed_kernel_of_low_rank_is_as_the_raw_data(cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 10))
    y = rng.normal(size=40)
    alphas = [0.01, 1, 100]
    raw = KernelRidgeCV(alphas, kernel="linear", cv=cv).fit(X, y)
    given = KernelRidgeCV(alphas, kernel="precomputed", cv=cv).fit(X @ X.T, y)
    np.testing.assert_allclose(given.cv_results_["mse"], raw.cv_results_["mse"])
    np.testing.assert_allclose(given.predict(X @ X.T), raw.predict(X), atol=1e-9)
    assert given.gamma_ is None


@pytest.mark.parametrize("cv", ["loo", 3])
def test_each_of_many_targets_gets_the_alpha_that_it_would_alone(cv):
    X, y = sample(40)
    Y = y[:, None] + np.random.default_rng(1).normal(size=(40, 1000)) * np.geomspace(0.1, 9, 1000)
    model = KernelRidgeCV(kernel=kernels.RBF(0.3), cv=cv, alpha_per_target=True)
    alphas = model.fit(X, Y).alpha_
    scores = model.cv_mse_
    for target in (0, 500, 999):
        assert model.fit(X, Y[:, target]).alpha_ == alphas[target]
        assert model.cv_mse_ == pytest.approx(scores[target])


@pytest.mark.parametrize(("cv", "folds"), [("auto", 5), (3, 3), (GroupKFold(4), 4)])
def test_groups_stay_together(cv, folds):
    X, y = sample()
    groups = np.arange(80) % 10
    expected = KernelRidgeCV(cv=list(GroupKFold(folds).split(X, groups=groups))).fit(X, y)
    assert KernelRidgeCV(cv=cv).fit(X, y, groups=groups).cv_mse_ == expected.cv_mse_


def test_takes_a_splitter_whose_splits_differ_in_size():
    model = KernelRidgeCV(cv=TimeSeriesSplit(3)).fit(*sample())
    assert (model.cv_, set(model.cv_results_["n_samples"])) == ("held-out", {60})


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"alphas": []}, {}, "alphas must be"),
        ({"gammas": [-1]}, {}, "gammas must be"),
        ({"gammas": [1], "kernel": "linear"}, {}, "gammas needs a kernel"),
        ({"scaling": "standard", "kernel": kernels.RBF(1)}, {}, "needs a kernel"),
        ({"scaling": "minmax"}, {}, "scaling must be"),
        ({"alpha_per_target": "yes"}, {}, "True or False"),
        ({"cv": "kfold"}, {}, "cv must be"),
        ({"cv": 1}, {}, "at least 2"),
        ({"cv": [([0, 1], [80])]}, {}, "row indices"),
        ({"cv": [([0, 1], [])]}, {}, "no split"),
        ({"cv": "loo"}, {"groups": np.arange(80)}, "cannot keep groups"),
        ({}, {"groups": np.zeros(80)}, "at least 2 groups"),
        ({}, {"sample_weight": np.eye(80)[0]}, "at least 2 rows"),
    ],
)
def test_refuses_bad_arguments(parameters, arguments, message):
    model = KernelRidgeCV(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(), **arguments)
    assert not hasattr(model, "n_features_in_")


def test_shows_progress(capsys):
    KernelRidgeCV(verbose=True).fit(*sample())
    assert "scoring gamma" in capsys.readouterr().err


@pytest.mark.parametrize("parameters", [{}, {"kernel": "linear"}, {"solver": "iterative"}])
def test_display_draws_each_gamma_and_marks_the_choice(parameters):
    model = KernelRidgeCV(scaling="none", **parameters).fit(*sample(40))
    display = SearchDisplay.from_estimator(model, ax=Figure().subplots())
    assert len(display.lines_) == len(np.unique(model.cv_results_["gamma"]))
    (star,) = display.ax_.collections[-1].get_offsets()
    assert star.tolist() == [model.alpha_, model.cv_mse_]


def test_display_refuses_an_estimator_without_a_search():
    with pytest.raises(TypeError, match="got KernelRidge"):
        SearchDisplay.from_estimator(KernelRidge().fit(*sample()))


def test_every_gamma_that_is_none_is_tuned_in_its_own_units():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(500, 3)) * [4000, 1e-3, 1]
    y = np.sin(X[:, 0] / 1500) + np.sin(4e4 * X[:, 1]) + X[:, 2] + 0.02 * rng.normal(size=500)
    kernel = kernels.RBF().on([0]) + kernels.RBF().on([1]) + kernels.Linear().on([2])
    model = KernelRidgeCV(kernel=kernel).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.998
    slow = model.kernel_.k1.k1.kernel.gamma
    quick = model.kernel_.k1.k2.kernel.gamma
    assert quick * 1e-3**2 > 10 * slow * 4000**2


@pytest.mark.parametrize("degrees", [1e-2, 1e-4])
def test_a_small_area_on_the_sphere_is_certified(degrees):
    rng = np.random.default_rng(0)
    U = rng.uniform(size=(150, 2))
    y = np.sin(6 * U[:, 0]) + np.cos(5 * U[:, 1]) + 0.05 * rng.normal(size=150)
    model = KernelRidgeCV(kernel=kernels.Matern().on_sphere()).fit(degrees * U + [-93.6, 42], y)
    assert model.certificate_.status == "certified"
    assert model.cv_mse_ < 2 * 0.05**2
