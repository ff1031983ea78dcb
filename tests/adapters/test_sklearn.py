"""``parzen.sklearn`` beside scikit-learn's class, and inside its tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import parzen
from parzen._joint import search
from parzen.sklearn import KDEClassifier, KDEOutlierDetector, KernelDensity

KINDS = (KernelDensity, neighbors.KernelDensity)
KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]
WEIGHTS = np.random.default_rng(9).uniform(0.1, 2, 120)


def normal(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def both(X, weights=None, **options):
    # With one leaf scikit-learn sums every term, where its tree's bounds would leave rounding in the tails.
    return (kind(leaf_size=len(X), **options).fit(X, sample_weight=weights) for kind in KINDS)


@pytest.mark.filterwarnings("ignore:the value .* is repeated:parzen.ParzenWarning")
@parametrize_with_checks([KernelDensity(), KernelDensity(bandwidth="auto"), KDEOutlierDetector(), KDEClassifier()])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    # These check the interface with hundreds of fits, so each tries the fewest pilots.
    for name, value in {"_USUAL": search._USUAL._replace(sizes=(1,)), "_INDEPENDENCE": (), "_ENOUGH_HELD": 1}.items():
        monkeypatch.setattr(search, name, value)
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.0])
@pytest.mark.parametrize("bandwidth", [0.7, "scott", "silverman"])
@pytest.mark.parametrize(("kernel", "features"), [*((kernel, 1) for kernel in KERNELS), ("gaussian", 4)])
def test_scores_match_scikit_learn(kernel, features, bandwidth, weights):
    ours, theirs = both(3 * normal(120, features), weights, kernel=kernel, bandwidth=bandwidth)
    points = normal(40, features, seed=1)
    assert ours.bandwidth_ == pytest.approx(theirs.bandwidth_, rel=1e-14)
    assert_allclose(ours.score_samples(points), theirs.score_samples(points), atol=1e-6, rtol=0)
    assert ours.score(points) == pytest.approx(theirs.score(points), abs=4e-5)


@pytest.mark.parametrize("rows", [100, 40_000])
@pytest.mark.parametrize("bandwidth", [1, 2, 3])
def test_tophat_leaves_out_points_at_its_edge(rows, bandwidth):
    ours, theirs = both(np.round(3 * normal(rows, 1)) + 1000, kernel="tophat", bandwidth=bandwidth)
    points = np.arange(996.0, 1005.0)[:, None]
    assert_allclose(ours.score_samples(points), theirs.score_samples(points), atol=1e-6, rtol=0)


@pytest.mark.parametrize("weights", [None, np.floor(WEIGHTS * 2)])
@pytest.mark.parametrize(("kernel", "features"), [("gaussian", 1), ("gaussian", 3), ("tophat", 1)])
def test_a_seed_draws_what_scikit_learn_draws(kernel, features, weights):
    ours, theirs = both(normal(120, features), weights, kernel=kernel, bandwidth=0.4)
    assert_allclose(ours.sample(50, random_state=3), theirs.sample(50, random_state=3), atol=1e-12, strict=True)


def test_other_kernels_draw_too():
    model = KernelDensity(kernel="linear", bandwidth=3).fit([[0.0]])
    draws = model.sample(20_000, random_state=0)
    assert draws.shape == (20_000, 1)
    assert draws.var() == pytest.approx(9 / 6, rel=0.03)
    assert_array_equal(draws, model.sample(20_000, random_state=0))


def test_a_product_kernel_has_a_radius_for_each_feature():
    model = KernelDensity(kernel=parzen.kernel("epanechnikov"), bandwidth=[2, 4]).fit([[0, 0]])
    assert_allclose(np.exp(model.score_samples([[1, 2], [2.1, 0]])), [(0.75 * 0.75) ** 2 / 8, 0])


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize(
    "rule", ["auto", "scaled_scott", "scaled_silverman", "nrd0", "sj", "dpi", "isj", "lscv", "lcv", "bcv"]
)
def test_rules_are_parzens_and_report_a_radius(rule, kernel):
    X = 10 * np.r_[normal(150, 1), normal(150, 1, seed=1) + 4]
    model = KernelDensity(bandwidth=rule, kernel=kernel).fit(X)
    direct = parzen.kde(X, rule.removeprefix("scaled_"), kernel=kernel.replace("exponential", "laplace"))
    assert_allclose(model.score_samples(X), direct.logpdf(X), atol=2e-6)
    _, theirs = both(X, kernel=kernel, bandwidth=model.bandwidth_)
    assert_allclose(model.score_samples(X), theirs.score_samples(X), atol=2e-6)


def test_more_features_than_rows():
    ours, theirs = both(normal(5, 80))
    assert_allclose(ours.score_samples(normal(3, 80, 1)), theirs.score_samples(normal(3, 80, 1)), atol=1e-6)


def test_feature_names_are_kept_and_checked():
    frame = pd.DataFrame(normal(30, 2), columns=["a", "b"])
    model = KernelDensity().fit(frame)
    assert tuple(model.feature_names_in_) == model.estimate_.names == ("a", "b")
    with pytest.raises(ValueError, match="same order"):
        model.score_samples(frame[["b", "a"]])
    assert model.fit(frame.to_numpy()).estimate_.names == (0, 1)


def test_it_owns_its_data_and_pickles():
    X, weights = normal(120, 2), WEIGHTS.copy()
    model = KernelDensity().fit(X, sample_weight=weights)
    score, draws = model.score([[0, 0]]), model.sample(5, 0)
    X += 2
    weights[:60] = 0
    model = pickle.loads(pickle.dumps(model))
    assert model.score([[0, 0]]) == score
    assert_array_equal(model.sample(5, 0), draws)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "manhattan"}, "not Euclidean or haversine"),
        ({"metric": "minkowski", "metric_params": {"p": 3}}, "not Euclidean"),
        ({"bandwidth": -1}, "bandwidth=-1"),
        ({"bandwidth": np.nan}, "bandwidth=nan"),
        ({"bandwidth": [1, 2, 3]}, "each of 2 features"),
        ({"bandwidth": "best"}, "'best' is not a known rule"),
        ({"kernel": "bell"}, "unknown kernel 'bell'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**options).fit(normal(20, 2))


def test_the_tree_is_said_to_be_missing():
    with pytest.raises(AttributeError, match="use estimate_"):
        KernelDensity().fit(normal(20, 2)).tree_  # noqa: B018


def test_parallel_grid_search_in_a_pipeline_matches_scikit_learn():
    X, grid = normal(150, 2) * [1, 50], {"kerneldensity__bandwidth": [0.3, 0.5, 1.0]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(leaf_size=150)), grid, cv=3, n_jobs=jobs).fit(X)
        for kind, jobs in zip(KINDS, (2, 1), strict=True)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=5e-5)


@pytest.mark.parametrize("features", [1, 5, 10, 20])
def test_the_detector_flags_the_stated_share_of_new_and_training_points(features):
    X = normal(8000, features)
    detector = KDEOutlierDetector(bandwidth="auto", contamination=0.05).fit(X)
    assert 0.04 <= np.mean(detector.predict(normal(10_000, features, seed=1)) == -1) <= 0.06
    assert np.count_nonzero(detector.predict(X) == -1) == 400


def test_the_detector_scores_training_rows_without_themselves():
    X, new = normal(30, 3), normal(4, 3, seed=1)
    detector = KDEOutlierDetector(bandwidth=0.5).fit(X)
    without = [neighbors.KernelDensity(bandwidth=0.5).fit(np.delete(X, i, 0)).score(X[[i]]) for i in range(30)]
    expected = np.r_[neighbors.KernelDensity(bandwidth=0.5).fit(X).score_samples(new), without]
    assert_allclose(detector.score_samples(np.r_[new, X]), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_training_rows_are_recognised_through_a_pipelines_rounding(dtype):
    X = normal(399, 20).astype(dtype)
    X[:5] *= 3
    pipeline = make_pipeline(PCA(15, svd_solver="full"), KDEOutlierDetector(contamination=0.051))
    labels = pipeline.fit_predict(X)
    assert_array_equal(pipeline.predict(X), labels)
    assert (labels[:5] == -1).all()


@pytest.mark.parametrize("contamination", [0, 0.6, "auto"])
def test_bad_contamination_is_named(contamination):
    with pytest.raises(ValueError, match=f"contamination={contamination!r}"):
        KDEOutlierDetector(contamination=contamination).fit(normal(20, 2))


def test_a_constant_feature_is_named_with_the_way_out():
    rows = pd.DataFrame({"x": normal(50, 1)[:, 0], "flat": 1.0})
    with pytest.raises(ValueError, match=r"'flat' is constant.*drop that column"):
        KDEOutlierDetector(bandwidth="auto").fit(rows)
    assert KDEOutlierDetector(bandwidth=0.5).fit(rows).predict(rows[:1].assign(flat=9.0)) == [-1]
