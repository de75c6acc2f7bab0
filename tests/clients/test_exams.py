"""One DICOM study and one still, through `score`, REST, `audit` and the review page."""

import datetime
import json
import re
import shutil

import cv2
import pytest

from exam_support import (
    SIZES_MM,
    AuditOutput,
    make_attempt,
    make_clip,
    make_score,
    read_csv_rows,
    write_dicom_report,
    write_dicom_still,
)
from sonoskill.criteria import TASK_CRITERIA
from sonoskill.dicom_sr import codes
from sonoskill.dicom_sr.content import build_number_item
from sonoskill.dicom_sr.reader import read_structured_report
from sonoskill_models.assessment.audit.periods import Period
from support import render_section, run_cli

pytestmark = pytest.mark.slow

A4_PRINTABLE_WIDTH_PX = round((210 - 2 * 12) / 25.4 * 96)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive") / "study"
    images = {
        "head": render_section(),
        "abdomen": render_section("ac"),
        "other": render_section("hc", 60.0),
    }
    for name, pixels in images.items():
        write_dicom_still(root / f"{name}.dcm", pixels, "1.2.3", OperatorsName="Ann")
    content = [
        build_number_item(codes.SIZE_CODES["hc"], 17.5, "cm"),
        build_number_item(codes.AGE_BY_LMP, 140, "d"),
    ]
    write_dicom_report(root / "report.dcm", content)
    return root


@pytest.fixture(scope="module")
def record(study):
    (exam_record,) = json.loads(run_cli("score", study, "--format", "json").stdout)
    return exam_record


@pytest.fixture(scope="module")
def audit_directory(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("output") / "audit"
    run_cli("audit", study.parent, "--out", directory, "--workers", 1)
    return directory


def test_score_and_audit_give_the_same_exam_and_clip_codes(record, audit_directory):
    rows = read_csv_rows(audit_directory / "exams.csv")
    assert [row["reported_mm"] for row in rows] == ["175.0", "", ""]
    assert (record["gestational_age_weeks"], record["planes"]["fl"]["status"]) == (20, "missing")
    assert (len(record["frames"]), record["attempts"]) == (3, [])
    for row in rows[:2]:
        plane = record["planes"][row["task"]]
        assert (row["exam"], row["status"]) == (record["exam"], plane["status"])
        assert (float(row["size_mm"]), row["clip"]) == (
            plane["size_mm"],
            plane["best_image"]["clip"],
        )


def test_score_html_shows_the_exam_with_the_same_codes(study, record):
    html = run_cli("score", study, "--format", "html").stdout
    assert all(code in html for code in (record["exam"], *(s["clip"] for s in record["stills"])))
    assert (html.count("data:image/jpeg"), "DOE" in html) == (2, False)


def test_score_dicom_sr_has_the_biometry_and_is_ignored_by_audit(study, record, tmp_path):
    copy = shutil.copytree(study, tmp_path / "study")
    run_cli("score", study, "--format", "dicom-sr", "--out", copy / "ours.dcm")
    expected = {task: record["biometry"]["sizes_mm"][task]["value"] for task in ("hc", "ac")}
    assert read_structured_report(copy / "ours.dcm").sizes_mm == expected
    run_cli("audit", copy, "--out", tmp_path / "audit", "--workers", 1)
    rows = read_csv_rows(tmp_path / "audit/exams.csv")
    assert [row["reported_mm"] for row in rows] == ["175.0", "", ""]


def test_score_dicom_sr_of_a_png_fails_and_leaves_no_file(tmp_path):
    cv2.imwrite(still := tmp_path / "head.png", render_section())
    process = run_cli(
        "score", still, "--format", "dicom-sr", "--out", tmp_path / "sr.dcm", status=1
    )
    assert "needs DICOM input" in process.stderr
    assert not (tmp_path / "sr.dcm").exists()


def test_score_loose_stills_are_one_exam_only_on_request(tmp_path):
    for task in ("hc", "ac"):
        cv2.imwrite(tmp_path / f"{task}.png", render_section(task))
    assert len(json.loads(run_cli("score", tmp_path, "--format", "json").stdout)) == 2
    assert re.search(
        r"exam e\w+, 2 clips(.|\n)*FL  missing", run_cli("score", tmp_path, "--exam").stdout
    )


def test_still_through_score_and_rest_has_biometry_and_centile(tmp_path, http):
    cv2.imwrite(still := tmp_path / "head.png", render_section())
    options = ("--format", "json", "--mm-per-px", 0.3, "--gestational-age", "20w0d")
    (scored,) = json.loads(run_cli("score", still, *options).stdout)
    uploaded = http.post(
        "/v1/score?mm_per_px=0.3&gestational_age_weeks=20", files={"video": still.read_bytes()}
    ).json()
    biometry = scored["biometry"]
    size_mm = scored["frames"][0]["hc"]["circumference_mm"]
    assert biometry["sizes_mm"]["hc"]["value"] == pytest.approx(size_mm, abs=0.06)
    assert "hc" in biometry["centiles"]
    assert (uploaded["biometry"], uploaded["planes"]) == (biometry, scored["planes"])


def test_review_page_shows_images_and_its_saved_override_is_honoured(
    study, audit_directory, tmp_path, page
):
    private = shutil.copytree(audit_directory.with_name("audit-private"), tmp_path / "a-private")
    page.goto((private / "review.html").as_uri())
    assert page.locator("img").first.evaluate("i => i.decode().then(() => i.naturalWidth)") > 100
    page.locator("select").first.select_option("missing")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(private / download.value.suggested_filename)
    run_cli("audit", study.parent, "--out", tmp_path / "a", "--workers", 1)
    assert read_csv_rows(tmp_path / "a/exams.csv")[0]["status"] == "missing"
    assert "A reviewer overruled 1 of 3 verdicts" in (tmp_path / "a/report.html").read_text()
    page.reload()
    assert page.locator("select").first.input_value() == "missing"


def test_reports_with_every_column_filled_fit_the_a4_width(tmp_path, page):
    clips = []
    for number in range(24):
        fields = {
            "operator": ("Wolfeschlegelsteinhausenbergerdorff Anna", "Bo")[number % 2],
            "subject": str(number),
            "date": datetime.date(2026, 1 + number // 4, 1),
            "scanner": "Voluson Expert 22 in the second room",
            "gestational_age_weeks": 20,
            "reported_mm": {task: size_mm + number / 9 for task, size_mm in SIZES_MM.items()},
        }
        for task, names in TASK_CRITERIA.items():
            score = make_score(task, criteria=dict.fromkeys(names, number % 5 > 0))
            clips.append(make_clip(score, **fields))
        clips.append(make_clip(score, score, make_attempt(number / 24), **fields))
    AuditOutput(tmp_path).run(clips, period=Period(datetime.date(2026, 3, 1)))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_PRINTABLE_WIDTH_PX, "height": 1000})
    for path in tmp_path.glob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= A4_PRINTABLE_WIDTH_PX
