"""No rule loses digits to an offset, a far majority or a fill value."""

import numpy as np
import pytest

import parzen
from parzen._bandwidth import RULES, select
from parzen._geometry.domain import Domain
from parzen._kernels.continuous import kernel_named
from parzen._sample import Sample

LOCAL_RULES = ("auto", "isj", "lscv", "lcv", "bcv")  # The others follow σ or the quartiles, by their definitions.
FILL_VALUES = (-9999.0, 1e15, 9.96921e36, 1e20, -3.4e38)
NEAR = 3e4  # Out of any kernel's reach, and yet no digit that matters is lost.


def table(n, q):
    rows = np.random.default_rng(n + q).standard_normal((n, q))
    rows[:, 1:] += 0.7 * rows[:, :1]
    return np.round(rows * 2**24) / 2**24


def chosen(rows, rule, option):
    """The kernel's deviations and, for a full matrix, its correlations; None if the rule has no solution."""
    n, q = rows.shape
    weights = {"weights": np.random.default_rng(1).uniform(0.5, 2, n), "counts": np.arange(n) % 100 // 99 + 1.0}
    sample = Sample.of(rows.T, weights.get(option), option == "counts")
    domains = tuple(Domain(low) if option == "bounds" else Domain() for low in rows.min(axis=0))
    try:
        h = select(
            sample, rule, (kernel_named("gaussian"),) * q, option == "full", tuple("abcd"[:q]), domains
        ).bandwidth
    except ValueError as error:
        assert "has no solution" in str(error)
        return None
    if h.ndim == 1:
        return h
    deviations = np.sqrt(h.diagonal())
    return np.r_[deviations, 2 + h[0, 1] / deviations[0] / deviations[1]]


def assert_same(found, expected, rtol):
    assert (found is None) == (expected is None)
    if expected is not None:
        np.testing.assert_allclose(found, expected, rtol=rtol)


def fill_values(share, option):
    """A vast negative one is the lower bound. Ties there are not reflected, as those at a near one are."""
    return [far for far in FILL_VALUES if far > -1e4 or option != "bounds" or not share]


def with_far_rows(rows, share, far, columns=slice(None)):
    rows = rows.copy()
    rows[: max(round(share * len(rows)), 1), columns] = far
    return rows


@pytest.mark.parametrize("option", ["plain", "weights", "counts", "bounds", "full"])
@pytest.mark.parametrize(("n", "q"), [(500, 1), (40_000, 1), (400, 2), (200, 4)])
def test_an_offset_changes_no_rule(n, q, option):
    rows = table(n, q)
    for rule in RULES if q == 1 else sorted(set(RULES) - {"sj", "isj", "bcv"}):
        assert_same(chosen(rows - 2.0**27, rule, option), chosen(rows, rule, option), 2e-3)


@pytest.mark.parametrize("option", ["plain", "weights", "bounds"])
@pytest.mark.parametrize("share", [0, 0.03, 0.6])
@pytest.mark.parametrize("n", [1000, 20_000])
def test_one_column_beside_far_rows(n, share, option):
    rows = table(n, 1)
    for rule in LOCAL_RULES if share else ("auto", "isj", "lscv", "bcv", "sj", "dpi", "nrd0"):
        if share > 0.5 and rule == "bcv":
            continue  # Its only minimum is then as wide as the far rows are far.
        for far in fill_values(share, option):
            found, expected = (chosen(with_far_rows(rows, share, x), rule, option) for x in (far, np.sign(far) * NEAR))
            assert_same(found, expected, 0.02)


@pytest.mark.parametrize("rule", LOCAL_RULES)
@pytest.mark.parametrize("n", [1000, 20_000])
def test_a_far_majority_of_distinct_values_costs_the_others_nothing(n, rule):
    rows = table(n, 1) * np.where(np.arange(n) < 0.6 * n, 1.0, 2.0**-4)[:, None]
    is_far = np.arange(n)[:, None] < 0.6 * n
    found, expected = (chosen(rows + gap * is_far, rule, "plain") for gap in (2.0**28, 2.0**8))
    assert_same(found, expected, 0.01)


@pytest.mark.parametrize("option", ["plain", "weights", "bounds", "full"])
@pytest.mark.parametrize("columns", [slice(None), slice(1)], ids=["rows", "cells"])
@pytest.mark.parametrize("share", [0, 0.03, 0.6])
@pytest.mark.parametrize(("n", "q"), [(400, 2), (200, 4)])
def test_several_columns_beside_far_rows(n, q, share, columns, option):
    rows = table(n, q)
    for rule in ("auto", "lscv", "lcv") if share else ("auto", "lscv", "dpi"):
        if rule == "lscv" and share == 0.03:
            continue  # So few ties make a pit in its score, which a search may or may not fall into.
        for far in fill_values(share, option)[-3:]:
            near = np.copysign(NEAR, far)
            found, expected = (chosen(with_far_rows(rows, share, x, columns), rule, option) for x in (far, near))
            assert_same(found, expected, 0.1 if option == "bounds" or rule == "auto" else 0.03)


@pytest.mark.parametrize("rule", ["auto", "lscv", "lcv"])
@pytest.mark.parametrize("gap", [2.0**16, 2.0**27])
def test_far_groups_have_the_tilt_of_the_rows_within_them(rule, gap):
    rows = table(1000, 2)
    plain = chosen(rows, rule, "full")
    rows[:500] += gap
    np.testing.assert_allclose(chosen(rows, rule, "full"), plain, rtol=0.35)


@pytest.mark.parametrize("far", FILL_VALUES)
@pytest.mark.parametrize("share", [0, 0.03, 0.6])
def test_the_rules_of_thumb_keep_their_definitions(share, far):
    x = with_far_rows(table(150_000, 1), share, far)
    spread = np.ptp(np.quantile(x, [0.25, 0.75])) / 1.34
    assert chosen(x, "scott", "plain") == pytest.approx(x.std(ddof=1) * len(x) ** -0.2, rel=1e-9)
    assert chosen(x, "nrd0", "plain") == pytest.approx(0.9 * min(x.std(ddof=1), spread) * len(x) ** -0.2, rel=1e-6)


@pytest.mark.parametrize("rule", ["silverman", "dpi"])
def test_fill_values_that_make_columns_collinear_are_named(rule):
    sample = Sample.of(with_far_rows(table(1000, 2), 0.6, 1e20).T)
    with pytest.raises(ValueError, match="far rows make a, b look collinear"):
        select(sample, rule, (kernel_named("gaussian"),) * 2, True, ("a", "b"))


@pytest.mark.parametrize("spread", [2, 3])
def test_leaving_out_the_sparse_stretches_of_a_tail_does_not_move_auto(spread, monkeypatch):
    values = np.random.default_rng(0).lognormal(0, spread, 4000)
    thinned = parzen.kde(values, "auto").bandwidth
    monkeypatch.setattr("parzen._bandwidth.functionals._SPARSE", 0.0)
    assert thinned == pytest.approx(parzen.kde(values, "auto").bandwidth, rel=3e-3)
