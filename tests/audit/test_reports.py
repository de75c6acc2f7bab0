"""What the audit's pages and tables say, given the scores of the clips."""

import datetime

import pytest

from exam_support import (
    TASKS,
    AuditOutput,
    make_attempt,
    make_clip,
    make_score,
)
from sonoskill.planes import PlaneStatus
from sonoskill_models.assessment.audit.periods import Period

HEAD = make_score("hc")
CEREBELLUM = make_score("hc", "cerebellar", hint="off_plane")
NOTHING = make_score()


@pytest.fixture
def output(tmp_path):
    return AuditOutput(tmp_path)


def make_exams(*scores, operator="Ann", **fields):
    """Return a still for each of `scores`, each of a different subject."""
    return [
        make_clip(score, operator=operator, subject=f"DOE{operator}{index}", **fields)
        for index, score in enumerate(scores)
    ]


def make_video(score=0.9, task="hc", **fields):
    return make_clip(HEAD, HEAD, make_attempt(score, task), **fields)


def test_passing_stills_get_no_advice_on_timing_or_steadiness(output):
    output.run(make_exams(*[HEAD] * 6))
    page = output.read_page("Ann")
    assert "6 of your 6 planes passed" in page
    for text in ("not held", "Rest your hand", "steadiness", "competence"):
        assert text not in page + output.read_page()


def test_cerebellar_only_exams_fail_hc(output):
    output.run(make_exams(*[HEAD] * 6, *[CEREBELLUM] * 18))
    for page in (output.read_page(), output.read_page("Ann")):
        assert "25%, 6 of 24" in page
    assert "Cerebellum in view, in 18 of 24 exams" in output.read_page("Ann")
    assert output.read_table("rates", criterion="cerebellum_absent")[0]["rate"] == "0.25"
    failures = output.read_table("exams", status="fail")
    assert [row["failed_criteria"] for row in failures] == ["cerebellum_absent"] * 18
    assert output.read_table("operators")[0]["chosen_fit"] == "0.25"


def test_whole_exam_is_not_failed_by_other_anatomy_or_worse_repeats(output):
    scores = [
        make_score("hc", None, hint="off_plane"),
        make_score("fl", "other", hint="too_small"),
        make_score("ac", "thorax", hint="off_plane"),
        CEREBELLUM,
        make_score("hc", hint="shadowed"),
        HEAD,
    ]
    output.run([make_clip(score, study="one") for score in scores])
    rows = output.read_table("exams")
    assert [row["status"] for row in rows] == ["pass", "missing", "missing"]
    assert (rows[0]["clip"], rows[0]["other_views"]) == ("c5", "cerebellar thorax")


@pytest.mark.parametrize("are_failures_first", [False, True])
def test_videos_that_find_nothing_count_in_both_reports(output, are_failures_first):
    clips = [make_video(subject=f"good{n}") for n in range(11)]
    clips += [make_clip(NOTHING, NOTHING, subject=f"bad{n}") for n in range(6)]
    output.run(clips[::-1] if are_failures_first else clips)
    own_page = output.read_page("Ann")
    assert "The plane was not reached in 6 of the last 17 attempts" in own_page
    assert "no fault" not in own_page
    assert "competence was reached" not in own_page
    for page in (own_page, output.read_page()):
        assert "17 attempts at a plane. That includes 6 videos" in page
        assert "Ann – 17 17 65%" in page


def test_operators_without_subjects_are_too_few_to_compare(output):
    scores = {"Ann": 0.21, "Bo": 0.84}
    output.run([make_video(scores[name], operator=name, date=None) for name in [*scores] * 8])
    page = output.read_page()
    assert "Nobody was compared, because there are too few to compare" in page
    assert "clear difference" not in page


def test_video_of_another_view_is_not_a_failure(output):
    thorax = make_score(view="thorax")
    output.run([make_video(subject="a"), make_clip(*[NOTHING] * 90, *[thorax] * 30, subject="b")])
    assert [row["kind"] for row in output.read_table("attempts")] == ["attempt"]
    assert output.read_table("exams", task="hc")[1]["other_views"] == "thorax"


def test_unnamed_video_in_a_complete_exam_is_not_a_failure(output):
    clips = [make_clip(make_score(task), study="one") for task in TASKS]
    output.run([*clips, make_clip(NOTHING, NOTHING, study="one")])
    assert output.read_table("attempts", kind="nothing found") == []


def test_failure_has_reason_size_and_matching_advice(output):
    criteria = {"angle_ok": False, "ends_visible": None, "magnification_ok": True}
    output.run(make_exams(make_score("fl", criteria=criteria, size_mm=30.5)))
    (row,) = output.read_table("exams", task="fl")
    assert (row["status"], row["failed_criteria"], row["size_mm"]) == ("fail", "angle_ok", "30.5")
    page = output.read_page("Ann")
    assert "fail , 30.5 mm" in page
    assert "Bone too steep, in 1 of 1 exam with this plane. Heel or toe" in page
    assert "Both ends clear" not in page


def test_only_a_significant_difference_stands_out(output):
    colleagues = make_exams(*[HEAD] * 30, operator="Bo") + make_exams(HEAD, operator="Cy")
    output.run(make_exams(*[HEAD] * 4, CEREBELLUM) + colleagues)
    page = output.read_page()
    assert "that could be made shows a clear difference" in page
    assert "These operators have too few to compare: Cy." in page
    output.run(make_exams(*[CEREBELLUM] * 8) + colleagues)
    page = output.read_page()
    assert "Ann, Head · HC, “Plane passes”: 0% against 100% for colleagues" in page
    assert "less than once in 10,000 comparisons" in page
    assert "0%, 0 of 8 0% to 32% 79% lower below" in output.read_page("Ann")
    assert "Bo" not in output.read_page("Ann").split()


def test_video_metric_outlier_is_reported(output):
    levels = {"A": 0.7, "B": 0.7, "C": 0.7, "D": 0.7, "E": 0.4}
    output.run(
        [
            make_video(level + 0.02 * (n % 5), operator=name, subject=f"{name}{n}")
            for name, level in levels.items()
            for n in range(10)
        ]
    )
    page = output.read_page()
    assert page.count("unlikely to be chance") == 1
    assert "E, Head · HC, “Plane found soon in video”: 0.44 against 0.74" in page


def test_period_is_compared_with_the_previous_one(output):
    earlier = make_exams(*[CEREBELLUM] * 8, date=datetime.date(2026, 2, 1))
    period = Period(datetime.date(2026, 3, 1), datetime.date(2026, 3, 31))
    output.run([*earlier, *make_exams(*[HEAD] * 9), make_clip(HEAD, date=None)], period=period)
    assert "0%, 0 of 8 higher now" in output.read_page("Ann")
    page = output.read_page()
    assert "last period is 2026-02-01 to 2026-02-28" in page
    assert "leaves out 9 exams, 1 of them with no date" in page
    assert len(output.read_table("exams", task="hc")) == 9


def test_period_without_exams_gives_an_empty_report(output):
    output.run(make_exams(HEAD), period=Period(datetime.date(2027, 1, 5)))
    assert "covers 0 exams" in output.read_page()


def test_rates_are_split_by_scanner(output):
    output.run(make_exams(HEAD, scanner="E8") + make_exams(CEREBELLUM, operator="Bo", scanner="S6"))
    assert "E8 100%, 1 of 1 21% to 100% – – S6 0%, 0 of 1" in output.read_page()


def test_override_replaces_the_verdict_and_is_counted(output):
    clips = [make_clip(score, study="one") for score in (CEREBELLUM, make_score("fl"))]
    output.run(clips)
    code = output.read_table("exams")[0]["exam"]
    output.run(clips, {(code, "hc"): PlaneStatus.PASS, (code, "fl"): PlaneStatus.MISSING})
    head, _, femur = output.read_table("exams")
    assert (head["status"], head["model_status"], head["failed_criteria"]) == ("pass", "fail", "")
    assert (femur["status"], femur["size_mm"], femur["age_weeks"]) == ("missing", "", "")
    for page in (output.read_page(), output.read_page("Ann")):
        assert "A reviewer overruled 2 of 3 verdicts" in page
        assert "Cerebellum in view" not in page


def test_reported_sizes_give_bias_limits_and_z_score(output):
    clips = make_exams(*[HEAD] * 6, CEREBELLUM, gestational_age_weeks=20)
    for clip, size_mm in zip(clips, (176, 177, 178, 179, 180, 17.5, 170), strict=True):
        clip.reported_mm = {"hc": size_mm}
    clips[5].gestational_age_weeks = None
    output.run(clips)
    (row,) = output.read_table("agreement")
    values = [float(row[name]) for name in ("pairs", "bias_mm", "limit_high_mm", "mean_z_score")]
    assert values == pytest.approx([5, 3, 3 + 1.96 * 2.5**0.5, (176.67 - 172.5) / 7.44], abs=0.01)
    assert "+3.0 mm +1.0 to +5.0" in output.read_page("Ann")


def test_exam_with_two_operators_credits_each_plane_to_its_own(output):
    femur = make_score("fl", hint="cut_off")
    output.run([make_clip(HEAD, study="one"), make_clip(femur, study="one", operator="Bo")])
    assert [row["operator"] for row in output.read_table("exams")] == ["Ann", "Ann", "Bo"]
    assert "Cut off" not in output.read_page("Ann")


def test_operator_names_differing_in_case_are_one_operator(output):
    names = ("vößler ida", "Vößler Ida", "VÖSSLER IDA")
    output.run([make_clip(HEAD, operator=name) for name in names])
    assert [row["operator"] for row in output.read_table("operators")] == ["Vößler Ida"]


def test_simulated_exams_are_not_compared_with_real_ones(output):
    output.run(make_exams(*[HEAD] * 6) + make_exams(*[CEREBELLUM] * 6, simulated=True))
    page = output.read_page()
    assert "Ann (simulated) 0%" in page
    assert "Department 100%, 6 of 6" in page
    assert "Nobody was compared" in page


def test_constant_patient_id_counts_each_study_as_a_subject(output):
    output.run([make_clip(HEAD, subject="same", study=f"study{n}") for n in range(6)])
    assert output.read_table("operators")[0]["subjects"] == "6"


def test_attempt_statistics_weight_subjects_equally(output):
    output.run([*(make_video(0, subject="long") for _ in range(9)), make_video(1, subject="short")])
    assert output.read_table("operators")[0]["score"] == "0.5"


def test_trend_is_the_change_per_month(output):
    dates = [datetime.date(2026, month, 1) for month in range(1, 9)]
    output.run([make_video(date.month / 10, subject=str(date), date=date) for date in dates])
    assert float(output.read_table("operators")[0]["trend"]) == pytest.approx(0.1, abs=0.002)
