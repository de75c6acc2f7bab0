import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.calibration import Calibration
from sonoskill.errors import InputError
from sonoskill.framing import LetteringReading, RulerReading
from sonoskill.room_check import Caliper, CheckRequest, FrozenView, RoomChecker

SCREEN, MM_PER_PX, HC_MM = (1920, 1080), 0.125, 185
VIEW = FrozenView(SCREEN, 1, RulerReading(pitch_px=40, period=10, unit_mm=5), None, HC_MM * 8)
CHECKED = Calibration(screen=SCREEN, checked=True)
UNCHECKED = Calibration()


def make_caliper_request(true_mm, stretch=1.0, typed_mm=None, rise_px=0):
    width_px = ((true_mm / MM_PER_PX) ** 2 - rise_px**2) ** 0.5 * stretch
    distance_mm = typed_mm or true_mm
    return CheckRequest(
        caliper=Caliper(x1=10, y1=50, x2=10 + width_px, y2=50 + rise_px, distance_mm=distance_mm)
    )


def run_checks(*requests, view=VIEW, calibration=UNCHECKED):
    checker = RoomChecker()
    return [checker.evaluate_check(request, view, calibration) for request in requests]


def test_hc_check_within_tolerance_confirms_only_that_screen_size():
    (result,) = run_checks(CheckRequest(hc_mm=188))
    assert (result.get_stretch(SCREEN), result.get_stretch((1280, 720))) == (1, None)
    assert (result.typed_mm, result.measured_mm) == (188, 185)
    assert "188 mm, and ours is 185.0 mm" in result.message


def test_hc_check_typing_error_raises_with_both_values_on_every_press():
    checker = RoomChecker()
    for _ in range(2):
        with pytest.raises(InputError, match=r"hc_mm=158 differs from the measured 185\.0 mm"):
            checker.evaluate_check(CheckRequest(hc_mm=158), VIEW, CHECKED)


@given(st.floats(30, 450), st.floats(5, 400))
def test_check_any_repeated_value_never_changes_the_stretch(hc_mm, distance_mm):
    for request in (CheckRequest(hc_mm=hc_mm), make_caliper_request(60, typed_mm=distance_mm)):
        try:
            results = run_checks(request, request, calibration=CHECKED)
        except InputError:
            continue
        assert [result.get_stretch(SCREEN) for result in results] == [1, 1]


def test_hc_check_unknown_unit_raises():
    view = VIEW._replace(ruler=RulerReading(pitch_px=40, period=5))
    with pytest.raises(InputError, match="unit is unknown"):
        run_checks(CheckRequest(hc_mm=HC_MM), view=view)


def test_hc_check_contradicting_lettering_raises():
    view = VIEW._replace(lettering=LetteringReading(stretch=1.05))
    with pytest.raises(InputError, match=r"lettering has a stretch of 1\.05"):
        run_checks(CheckRequest(hc_mm=HC_MM), view=view)


def test_caliper_check_agreeing_distance_is_accepted_at_once():
    (result,) = run_checks(make_caliper_request(60, stretch=1.01))
    assert (result.accepted, result.get_stretch(SCREEN), result.measured_mm) == (True, 1, 60.6)


@pytest.mark.parametrize(("stretch", "expected"), [(1.32, 4 / 3), (0.889, 0.889)])
def test_caliper_check_two_lengths_set_the_stretch(stretch, expected):
    first, second = run_checks(
        make_caliper_request(60, stretch), make_caliper_request(40, stretch, rise_px=60)
    )
    assert (first.accepted, first.checked) == (False, False)
    assert second.get_stretch(SCREEN) == pytest.approx(expected)


def test_caliper_check_on_corrected_frame_compounds_the_stretch():
    view = VIEW._replace(stretch=10 / 9)
    _, result = run_checks(*(make_caliper_request(mm, 1.2) for mm in (60, 40)), view=view)
    assert result.stretch == pytest.approx(4 / 3)


def test_caliper_check_agreeing_lettering_needs_no_second_caliper():
    view = VIEW._replace(lettering=LetteringReading(stretch=0.89))
    (result,) = run_checks(make_caliper_request(60, 0.889), view=view)
    assert result.get_stretch(SCREEN) == 0.889


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (make_caliper_request(10), "80 pixels wide"),
        (make_caliper_request(60, rise_px=240), "30° from level"),
        (make_caliper_request(60, typed_mm=6), "No stretch up to 1.5"),
    ],
)
def test_caliper_check_unusable_caliper_raises(request_, message):
    with pytest.raises(InputError, match=message):
        run_checks(request_)


@pytest.mark.parametrize(
    ("period", "pitch_px", "expected_mm"),
    [(5, 100, 10), (5, 140, None), (1, 80, 10), (1, 88, None)],
)
def test_caliper_check_unit_holds_only_near_the_checked_zoom(period, pitch_px, expected_mm):
    view = VIEW._replace(ruler=RulerReading(pitch_px=80, period=period))
    first, second = run_checks(make_caliper_request(60), make_caliper_request(40), view=view)
    assert not first.accepted
    assert second.get_unit_mm(RulerReading(pitch_px=pitch_px, period=period), SCREEN) == expected_mm
