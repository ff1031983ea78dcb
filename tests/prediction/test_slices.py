import pickle

import numpy as np
import pandas as pd
import pytest

import parzen

RNG = np.random.default_rng(0)
X = RNG.normal(size=400)
TABLE = pd.DataFrame({"y": np.exp(X / 2 + 0.3 * RNG.normal(size=400)), "x": X, "g": RNG.choice(["a", "b"], 400)})
NUMBERS = TABLE[["y", "x"]]
ROWS = pd.DataFrame({"x": [-1.0, 0.0, 0.0, 1.2], "g": list("abba"), "unused": 0})
LEVELS = np.array([0, 1e-9, 0.05, 0.5, 0.9, 1])

FITS = {
    "plain": lambda: parzen.kde(TABLE, [0.2, 0.3, 0.1]),
    "weighted": lambda: parzen.kde(NUMBERS, 0.3, weights=1 + X**2),
    "tilted": lambda: parzen.kde(NUMBERS, "scott", covariance="full"),
    "log": lambda: parzen.kde(NUMBERS, "scott", covariance="full", scale={"y": "log"}),
    "compact": lambda: parzen.kde(NUMBERS, 0.3, kernel="epanechnikov"),
    "bounded predictor": lambda: parzen.kde(NUMBERS, 0.3, bounds={"x": (-4, X.max())}),
    "periodic predictor": lambda: parzen.kde(NUMBERS, 0.3, period={"x": 3}),
    "bounded target": lambda: parzen.kde(NUMBERS, 0.3, bounds={"y": (0, None)}),
    "both bounded": lambda: parzen.kde(NUMBERS, 0.3, bounds={"y": (0.1, 9), "x": (-4, X.max())}, weights=1 + X**2),
    "bounded log": lambda: parzen.kde(NUMBERS, 0.3, bounds={"y": (0.1, 9)}, scale={"y": "log"}, boundary="reflect"),
    "periodic target": lambda: parzen.kde(NUMBERS, 0.3, period={"y": 3}),
}


@pytest.mark.parametrize("name", FITS)
def test_many_rows_are_the_single_slices(name):
    f = FITS[name]()
    d = f.conditional(given=ROWS)
    singles = [f.conditional(row) for row in ROWS[list(f.names[1:])].to_dict("records")]
    y = np.array([0.7, 0.9, 1.3, 2.5])
    for method in "pdf", "cdf", "sf":
        expected = [getattr(one, method)(value) for one, value in zip(singles, y, strict=True)]
        np.testing.assert_allclose(getattr(d, method)(y), expected, rtol=3e-6)
    np.testing.assert_allclose([d.mean(), d.std()], np.transpose([(s.mean(), s.std()) for s in singles]), rtol=1e-5)
    np.testing.assert_allclose(d.quantiles(LEVELS[1:-1]), [one.ppf(LEVELS[1:-1]) for one in singles], atol=1e-5)
    np.testing.assert_allclose(d.quantiles([0, 1]), [one.ppf([0, 1]) for one in singles], atol=1e-3)


def test_the_effective_size_is_that_of_the_kernel_weights():
    d = FITS["plain"]().conditional(ROWS)
    weights = np.exp(-((ROWS.x.to_numpy()[:, None] - X) ** 2) / 0.18)
    weights *= np.where(ROWS.g.to_numpy()[:, None] == TABLE.g.to_numpy(), 0.9, 0.1)
    np.testing.assert_allclose(d.effective_size, weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1), rtol=3e-3)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(d)).mean(), d.mean())


def test_a_categorical_target_has_probabilities():
    d = FITS["plain"]().conditional({"x": [0, 1], "y": 1})
    np.testing.assert_allclose(d.pdf("a") + d.pdf("b"), 1, rtol=1e-5)


def test_named_smoothing_warns_where_rows_are_few():
    with pytest.warns(parzen.ParzenWarning, match="few rows are near"):
        FITS["weighted"]().conditional({"x": 9})
    with pytest.warns(parzen.ParzenWarning, match="1 of 2 answers"):
        d = FITS["compact"]().conditional({"x": [0, 9]})
    assert np.isnan([d.mean(), d.ppf(0.5), d.cdf(1)]).tolist() == [[False, True]] * 3


def test_the_adaptive_fit_is_honest_where_rows_are_few():
    rng = np.random.default_rng(1)
    x = np.r_[rng.exponential(20, 1500), 450]
    f = parzen.kde(np.c_[x, x + rng.normal(0, 20, len(x))], adaptive=True)
    low, high = f.conditional({0: [20, 450]}).interval(0.9)
    assert np.all((high - low > 55) & (high - low < [80, 250]))


def test_many_rows_must_leave_one_column():
    for given in TABLE, {"x": [0, 1]}:
        with pytest.raises(ValueError, match="all the columns but one"):
            FITS["plain"]().conditional(given)
