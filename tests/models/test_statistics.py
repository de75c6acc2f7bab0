"""The statistics behind the published metrics, against SciPy's and scikit-learn's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from sonoskill_models.assessment import statistics
from sonoskill_models.assessment.audit.agreement import summarise_sample
from sonoskill_models.assessment.audit.attempt_statistics import compute_slope
from sonoskill_models.assessment.audit.rates import compute_fisher_p_value, compute_wilson_interval
from sonoskill_models.study.table_metrics import compute_rank_cells


@pytest.fixture(params=range(5))
def sample(request):
    rng = np.random.default_rng(request.param)
    probability = rng.random(400)
    return rng.random(400) < probability**2, probability


def test_classification_metrics_match_scikit_learn(sample):
    truth, flagged = sample[0], sample[1] > 0.6
    assert statistics.compute_sensitivity(truth, flagged) == pytest.approx(
        metrics.recall_score(truth, flagged)
    )
    assert statistics.compute_specificity(truth, flagged) == pytest.approx(
        metrics.recall_score(truth, flagged, pos_label=False)
    )
    assert statistics.compute_balanced_accuracy(truth, flagged) == pytest.approx(
        metrics.balanced_accuracy_score(truth, flagged)
    )


def test_regression_metrics_match_scipy(sample):
    truth, predicted = sample[0].astype(float), sample[1]
    assert statistics.compute_rmse(truth, predicted) == pytest.approx(
        metrics.root_mean_squared_error(truth, predicted)
    )
    assert statistics.compute_correlation(truth, predicted) == pytest.approx(
        stats.pearsonr(truth, predicted).statistic
    )
    assert compute_slope(predicted, truth) == pytest.approx(
        stats.linregress(predicted, truth).slope
    )
    assert np.isnan(statistics.compute_correlation(truth, np.ones(400)))


def test_calibration_error_matches_scikit_learn(sample):
    observed, expected = calibration_curve(*sample, n_bins=10, strategy="uniform")
    counts, _ = np.histogram(sample[1], 10, (0, 1))
    assert statistics.compute_calibration_error(*sample) == pytest.approx(
        np.average(abs(observed - expected), weights=counts)
    )


def test_bootstrap_grouped_rows_resamples_whole_groups(sample):
    means = sample[1][:80]
    groups = np.repeat(np.arange(80), 5).astype(str)
    value, *interval = statistics.bootstrap_metric(np.mean, groups, np.repeat(means, 5))
    expected = stats.bootstrap([means], np.mean, method="percentile", rng=0).confidence_interval
    assert value == pytest.approx(means.mean())
    assert interval == pytest.approx(expected, abs=0.01)  # By row, it would be 0.035 narrower.


@pytest.mark.parametrize(("reached", "subjects"), [(0, 5), (5, 5), (7, 20)])
def test_wilson_interval_matches_scipy(reached, subjects):
    expected = stats.binomtest(reached, subjects).proportion_ci(method="wilson")
    assert compute_wilson_interval(reached / subjects, subjects) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    "table", [(0, 5, 5, 5), (4, 5, 100, 100), (3, 6, 3, 6), (30, 52, 700, 900), (5, 5, 9, 9)]
)
def test_fisher_p_value_matches_scipy(table):
    first, first_count, second, second_count = table
    expected = stats.fisher_exact([[first, first_count - first], [second, second_count - second]])
    p_value = compute_fisher_p_value(
        first / first_count, first_count, second / second_count, second_count
    )
    assert p_value == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("count", [5, 12, 200])
def test_sample_summary_intervals_match_scipy(count):
    values = np.random.default_rng(count).normal(2, 3, count)
    summary = summarise_sample(values.tolist())
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert summary.mean_interval == pytest.approx(expected, abs=0.02)
    assert np.ptp(summary.limits) == pytest.approx(2 * 1.96 * values.std(ddof=1))


def test_rank_cells_perfect_order_of_five_gives_p_one_in_sixty():
    years = np.array([1.0, 2, 4, 8, 16])
    assert compute_rank_cells(years, years**2) == pytest.approx([1, 2 / 120])
    assert compute_rank_cells(years, np.ones(5)) == [None, None]
    assert compute_rank_cells(years[:1], years[:1]) == [None, None]
