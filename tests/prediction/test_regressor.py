import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import check_estimator

import parzen
from parzen.sklearn import KernelRegressor


def test_it_passes_scikit_learns_checks():
    results = check_estimator(KernelRegressor(), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_it_predicts_as_the_model_does():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"y": rng.random(200), "code": rng.integers(0, 3, 200)})
    y = X.y + (X.code == 1) + 0.1 * rng.normal(size=200)
    model = KernelRegressor(categories=["code"]).fit(X, y)
    d = parzen.conditional_kde(X.assign(target=y), categories=["code"]).given(X)
    np.testing.assert_allclose(model.predict(X), d.mean())
    np.testing.assert_allclose(model.predict(X, quantiles=[0.1, 0.9]), d.quantiles([0.1, 0.9]))
    np.testing.assert_allclose(model.set_params(quantiles=0.3).predict(X), d.ppf(0.3))


def test_it_takes_text_and_a_label_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(200), "shop": rng.choice(["a", "b"], 200)})
    model = KernelRegressor().fit(X, 4 * (X.shop == "b") + 0.1 * rng.normal(size=200))
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": 0.5, "shop": list("abc")})), [0, 4, 2], atol=0.4)
