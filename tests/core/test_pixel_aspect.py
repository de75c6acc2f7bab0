import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.framing import LetteringReading, ScaleProblem
from sonoskill.pixel_aspect import decide_stretch

WIDESCREEN, CROPPED = (1920, 1080), (959, 661)


@pytest.mark.parametrize(
    ("screen", "stretch", "slope", "expected"),
    [
        (CROPPED, 1.01, 0, (1, None)),
        (WIDESCREEN, 1.32, 0, (4 / 3, None)),
        ((1024, 768), 0.755, 0, (0.75, None)),
        (CROPPED, 4 / 3, 0, (1, ScaleProblem.UNKNOWN_ASPECT)),
        ((1024, 768), 1.045, 0, (1, ScaleProblem.UNKNOWN_ASPECT)),
        (WIDESCREEN, 1.2, 0, (1, ScaleProblem.UNKNOWN_ASPECT)),
        (WIDESCREEN, 1, 0.02, (1, ScaleProblem.UNKNOWN_ASPECT)),
    ],
)
def test_decide_stretch_lettering_alone_must_single_out_a_stretch(screen, stretch, slope, expected):
    verdict = decide_stretch(LetteringReading(stretch=stretch, slope=slope), screen, None)
    assert (verdict.stretch, verdict.problem) == (pytest.approx(expected[0]), expected[1])


@pytest.mark.parametrize(
    ("lettering", "expected"),
    [
        (None, None),
        (LetteringReading(stretch=1.02), None),
        (LetteringReading(stretch=1.07), ScaleProblem.CONFLICT),
        (LetteringReading(stretch=1, slope=0.03), ScaleProblem.CONFLICT),
    ],
)
def test_decide_stretch_expected_stretch_holds_unless_contradicted(lettering, expected):
    assert decide_stretch(lettering, WIDESCREEN, 1) == (1, expected)


@given(st.floats(0.5, 2), st.integers(320, 4096), st.integers(240, 2160))
def test_decide_stretch_accepted_stretch_is_close_to_the_lettering(stretch, width, height):
    verdict = decide_stretch(LetteringReading(stretch=stretch), (width, height), None)
    assert verdict.problem or verdict.stretch == pytest.approx(stretch, rel=0.026)
