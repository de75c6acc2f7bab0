import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill import growth
from sonoskill.biometry import compute_biometry
from sonoskill.clips import ClipMetadata
from sonoskill.errors import InputError
from sonoskill.messages import Measurement


def measure_size(mm, error=0.04, **fields):
    interval = (mm * (1 - error), mm * (1 + error)) if error else None
    return Measurement(frames=9, length_px=mm, length_mm=mm, interval_px=interval, **fields)


FETUS = {
    "hc": [measure_size(175, diameters_mm=(49, 62))],
    "ac": [measure_size(150)],
    "fl": [measure_size(32.3)],
}


@pytest.mark.parametrize(
    ("task", "mm", "weeks"), [("hc", 175, 20.02), ("ac", 260, 30.15), ("fl", 32.3, 20.07)]
)
def test_estimate_age_matches_hadlock_1984(task, mm, weeks):
    assert growth.estimate_age_weeks(task, mm) == pytest.approx(weeks, abs=0.005)


def test_estimate_weight_matches_hadlock_1985():
    assert growth.estimate_weight_g(340, 350, 75) == pytest.approx(3565, abs=1)


@pytest.mark.parametrize(
    ("task", "mean", "sd"), [("hc", 172.5, 7.44), ("ac", 147.7, 7.63), ("fl", 31.3, 1.78)]
)
def test_size_distribution_at_20_weeks_matches_intergrowth(task, mean, sd):
    sizes = growth.get_size_distribution(task, 20)
    assert (sizes.mean, sizes.stdev) == (
        pytest.approx(mean, abs=0.05),
        pytest.approx(sd, abs=0.005),
    )


def test_biometry_estimates_have_interval_and_formula():
    biometry = compute_biometry(FETUS, 20)
    assert (biometry.sizes_mm["bpd"].value, biometry.sizes_mm["ofd"].value) == (49, 62)
    assert biometry.centiles["hc"].value == pytest.approx(63, abs=1)
    estimates = [*biometry.ages_weeks.values(), biometry.weight_g, *biometry.centiles.values()]
    assert all(e.interval[0] < e.value < e.interval[1] for e in estimates)
    assert {e.formula for e in estimates} == {"Hadlock 1984", "Hadlock 1985", "INTERGROWTH-21st"}


def test_biometry_outside_formula_range_is_omitted():
    biometry = compute_biometry(FETUS | {"hc": [measure_size(60)]}, 13)
    assert (biometry.ages_weeks.keys(), biometry.weight_g, biometry.centiles) == (
        {"ac", "fl"},
        None,
        {},
    )
    assert compute_biometry(FETUS, None).centiles == {}


def test_biometry_disagreeing_repeats_are_not_pooled():
    biometry = compute_biometry(FETUS | {"ac": [measure_size(150), measure_size(165)]}, 20)
    assert (biometry.disagreeing, biometry.weight_g, "ac" in biometry.sizes_mm) == (
        ["ac"],
        None,
        False,
    )
    assert (
        compute_biometry({"ac": [measure_size(150), measure_size(153)]}, 20).sizes_mm["ac"].value
        == 150
    )


@given(st.floats(1, 1e4), st.sampled_from(growth.CHARTED_TASKS), st.floats(4, 45))
def test_biometry_any_size_gives_values_in_range(mm, task, weeks):
    biometry = compute_biometry({task: [measure_size(mm)]}, weeks)
    assert all(12 <= age.value <= 42 for age in biometry.ages_weeks.values())
    assert all(0 <= centile.value <= 100 for centile in biometry.centiles.values())


@pytest.mark.parametrize("value", ["20w3d", "20+3", " 20 W 3 ", 20 + 3 / 7])
def test_weeks_clinical_notation_is_parsed(value):
    assert ClipMetadata.parse({"gestational_age_weeks": value}).gestational_age_weeks == 20 + 3 / 7


@pytest.mark.parametrize("value", ["20+9", "143", "soon"])
def test_weeks_invalid_text_is_rejected(value):
    with pytest.raises(InputError, match="gestational_age_weeks"):
        ClipMetadata.parse({"gestational_age_weeks": value})
