"""Times the searches against their peers, and measures how well they tune.

python -m benchmarks.tuning DATA_FOLDER [alphas] [small] [large] [accuracy] [mnist]

The part `alphas` needs himalaya.
"""

import argparse
import warnings

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import in_fresh_process, print_table, timed
from benchmarks.workloads import Split, digits, load, table
from trueridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV

ALPHAS = np.logspace(-4, 1, 20)
LARGE_SETS = ("california_housing", "kin40k", "protein", "elevators", "pol", "bike")
SMALL_SETS = ("esol", "wheat")
SPLITS = 5


def rmse(predictions, split):
    return float(np.sqrt(np.mean((predictions - split.y_test) ** 2)))


def alpha_search(contender, gamma):
    if contender == "himalaya":
        from himalaya.kernel_ridge import KernelRidgeCV as Himalaya

        return Himalaya(ALPHAS, kernel="rbf", kernel_params={"gamma": gamma}, cv=5)
    if contender == "GridSearchCV":
        model = kernel_ridge.KernelRidge(kernel="rbf", gamma=gamma)
        return GridSearchCV(model, {"alpha": ALPHAS}, scoring="neg_mean_squared_error")
    return KernelRidgeCV(ALPHAS, gammas=[gamma], fit_intercept=False, scaling="none")


def warm_up(model, split, rows):
    with warnings.catch_warnings(action="ignore"):  # so few rows may want another grid
        model.fit(split.X[:rows], split.y[:rows])


def time_alphas(folder, contender):
    data = load(folder, "kin40k", 6000)
    model = alpha_search(contender, data.gamma)
    warm_up(model, data, 2500 if contender == "trueridge" else 300)
    _, seconds = timed(model.fit, data.X, data.y)
    if contender == "trueridge":
        assert model.certificate_.status == "certified"
    return seconds, rmse(model.predict(data.X_test), data)


def alphas(folder, options):
    """20 alphas on 6,000 rows of kin40k."""

    def row(contender):
        run = in_fresh_process(time_alphas, folder, contender)
        return contender, f"{run.value[0]:.1f}", f"{run.peak_gb:.2f}", f"{run.value[1]:.4f}"

    print_table(("Contender", "Seconds", "Peak GB", "Test RMSE"), map(row, options.contenders))


def time_small(folder, stem, rows, kernel):
    data = table(folder, stem, rows, standardise=False)
    model = KernelRidgeCV(kernel=kernel)
    warm_up(model, data, 300)
    _, seconds = timed(model.fit, data.X, data.y)
    assert model.certificate_.status == "certified"
    return seconds, rmse(model.predict(data.X_test), data)


def small(folder, options):
    """No arguments but the kernel, on a few thousand raw rows."""

    def row(case):
        run = in_fresh_process(time_small, folder, *case)
        return *case, f"{run.value[0]:.1f}", f"{run.peak_gb:.2f}", f"{run.value[1]:.4g}"

    cases = ("qm7", 3000, "laplacian"), ("pol", 4000, "rbf"), ("california_housing", 6000, "rbf")
    print_table(("Data", "Rows", "Kernel", "Seconds", "Peak GB", "Test RMSE"), map(row, cases))


def time_large(folder, search):
    if search == "20 alphas":
        data = load(folder, "protein")
        model = alpha_search("trueridge", data.gamma)
    else:
        data = table(folder, "protein", 43_000, standardise=False)
        model = KernelRidgeCV()
    warm_up(model, data, 2500)
    _, seconds = timed(model.fit, data.X, data.y)
    one = KernelRidge(
        model.alpha_, kernel="rbf", gamma=model.gamma_, fit_intercept=model.fit_intercept
    )
    _, once = timed(one.fit, data.X, data.y)
    assert model.certificate_.status == one.certificate_.status == "certified"
    return seconds, once, rmse(model.predict(data.X_test), data) / data.y.std()


def large(folder, options):
    """Searches on 43,000 rows of protein, against one certified fit of what they chose."""

    def row(search):
        run = in_fresh_process(time_large, folder, search)
        seconds, once, error = run.value
        figures = (f"{value:.1f}" for value in (seconds, once, seconds / once))
        return search, *figures, f"{run.peak_gb:.2f}", f"{error:.3f}"

    header = ("Search", "Seconds", "One fit", "Ratio", "Peak GB", "Test RMSE / std")
    print_table(header, map(row, options.searches))


def distances(split, standardise):
    """Return squared distances to the training rows, in units of their total variance."""
    deviation = split.X.std(axis=0)
    scale = np.where(deviation > 0, deviation, 1.0) if standardise else 1.0
    X = split.X / scale
    Z = split.X_test / scale
    return [cdist(rows, X, "sqeuclidean") / X.var(axis=0).sum() for rows in (X, Z)]


def path_errors(split, squares, gamma):
    """Return the test RMSE at 81 alphas, by a plain dense solve with an intercept."""
    K, cross = (np.exp(-gamma * part) for part in squares)
    means = K.mean(axis=0)
    level = split.y.mean(axis=0)
    K, cross = (M - means - M.mean(axis=1, keepdims=True) + means.mean() for M in (K, cross))
    values, vectors = linalg.eigh(K, driver="evd", overwrite_a=True)
    projected = vectors.T @ (split.y - level)
    cross = cross @ vectors
    ridges = np.logspace(-8, 2, 81)
    return [rmse(cross @ (projected.T / (values + a)).T + level, split) for a in ridges]


def brute_force(splits):
    """Return the least mean test RMSE over both scalings, gamma and alpha.

    Gamma goes by fours, and then by halves of a doubling around the best. The choice is
    made on the test rows themselves, which no search may do.
    """
    errors = {}
    squares = {flag: [distances(split, flag) for split in splits] for flag in (False, True)}

    def visit(points):
        for flag, k in set(points) - set(errors):
            paths = [path_errors(*pair, 2.0**k) for pair in zip(splits, squares[flag], strict=True)]
            errors[flag, k] = np.mean(paths, axis=0).min()
        return min(errors, key=errors.get)

    best = visit((flag, k) for flag in (False, True) for k in range(-7, 6, 2))
    before = None
    while best != before:
        before = best
        best = visit((best[0], best[1] + step) for step in (-1, -0.5, 0.5, 1))
    return errors[best]


def random_splits(folder, stem):
    with np.load(f"{folder}/{stem}.npz") as file:
        X = file["X"].astype(float)
        y = file["y"].astype(float)
    for seed in range(SPLITS):
        test, train = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) // 5])
        yield Split(X[train], y[train], X[test], y[test])


def boosted(split):
    fits = (HistGradientBoostingRegressor().fit(split.X, y) for y in np.atleast_2d(split.y.T))
    return np.column_stack([fit.predict(split.X_test) for fit in fits]).reshape(split.y_test.shape)


def accuracy(folder, options):
    """No arguments and raw columns, against brute force and gradient boosting."""

    def row(stem):
        if stem in SMALL_SETS:
            splits = list(random_splits(folder, stem))
        else:
            splits = [table(folder, stem, options.rows, standardise=False)]
        models = [KernelRidgeCV().fit(split.X, split.y) for split in splits]
        assert all(model.certificate_.status == "certified" for model in models)
        ours = np.mean([rmse(m.predict(s.X_test), s) for m, s in zip(models, splits, strict=True)])
        best = brute_force(splits)
        trees = np.mean([rmse(boosted(s), s) for s in splits])
        scalings = "/".join(sorted({model.scaling_ for model in models}))
        figures = f"{ours:.5g}", f"{best:.5g}", f"{ours / best - 1:+.1%}", f"{trees:.5g}"
        return stem, f"{len(splits[0].y):,}", scalings, *figures

    header = ("Data", "Rows", "Scaling", "KernelRidgeCV", "Brute force", "Gap", "Boosting")
    print_table(header, map(row, options.sets))


def time_mnist(folder):
    data = digits(folder, 60_000, 10_000)
    labels = data.y.argmax(axis=1)
    truth = data.y_test.argmax(axis=1)
    model = KernelRidgeClassifier(alpha=0.1, kernel="rbf", gamma=0.02)
    model.fit(data.X[:2000], labels[:2000])
    _, seconds = timed(model.fit, data.X, labels)
    assert model.certificate_.status == "certified"
    return seconds, model.score(data.X_test, truth), model.certain(data.X_test).mean()


def mnist(folder, options):
    """The classifier on all of MNIST."""
    run = in_fresh_process(time_mnist, folder)
    seconds, right, certain = run.value
    row = f"{seconds:.0f}", f"{run.peak_gb:.1f}", f"{right:.2%}", f"{certain:.2%}"
    print_table(("Seconds", "Peak GB", "Test accuracy", "Certain"), [row])


def main():
    parts = {part.__name__: part for part in (alphas, small, large, accuracy, mnist)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument(
        "--contenders", nargs="+", default=["trueridge", "GridSearchCV", "himalaya"]
    )
    parser.add_argument("--searches", nargs="+", default=["20 alphas", "no arguments"])
    parser.add_argument("--sets", nargs="+", default=LARGE_SETS + SMALL_SETS)
    parser.add_argument("--rows", type=int, default=1000, help="of the large sets, for accuracy")
    options = parser.parse_args()
    for name in options.parts or parts:
        print(f"\n{parts[name].__doc__}")
        parts[name](options.folder, options)


if __name__ == "__main__":
    main()
