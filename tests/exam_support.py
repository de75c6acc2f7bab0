"""Scores, clip results and DICOM files for the tests of exams. No model is needed to make them."""

import csv
import datetime
import html
import re
from collections import Counter

import pydicom
from pydicom import uid

from sonoskill.clips import ClipMetadata
from sonoskill.crop import Crop
from sonoskill.dicom_sr.content import build_dataset
from sonoskill.ellipse import Ellipse
from sonoskill.framing import Scale, ScaleSource
from sonoskill.messages import Attempt, Score, ScoreComponents, Skill, TaskScore
from sonoskill.segment import Segment
from sonoskill_models.assessment.audit.identities import unify_operator_names
from sonoskill_models.assessment.audit.periods import Period
from sonoskill_models.assessment.audit.report import write_reports
from sonoskill_models.assessment.audit.rows import build_rows
from sonoskill_models.assessment.audit.summary import AuditSummary
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import group_exams
from sonoskill_models.assessment.learning_curve import CompetenceCriteria
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.scoring.clip_record import ClipRecordBuilder

BUNDLE = Bundle.open()
TASKS = list(BUNDLE.manifest.tasks)
SIZES_MM = {"hc": 175.0, "ac": 150.0, "fl": 32.3}
_VIEWS = {"hc": "thalamic", "ac": "abdomen", "fl": "femur"}


def make_score(task=None, view="default", *, hint=None, criteria=None, size_mm=None):
    """Return a score at 1 mm per pixel that shows `task`, and is positive unless it has `hint`."""
    tasks = {name: TaskScore(probability=0, positive=False) for name in TASKS}
    if task:
        size_mm, shape = size_mm or SIZES_MM[task], BUNDLE.manifest.tasks[task].shape
        radius = size_mm / 6.283185
        outline = Segment(0, 0, size_mm, 0) if task == "fl" else Ellipse(99, 99, radius, radius, 0)
        tasks[task] = TaskScore(
            probability=0.1 if hint else 0.9,
            positive=not hint,
            hint=hint,
            criteria=criteria,
            **shape.to_outline_fields(outline),
            **shape.to_size_fields(size_mm, 1),
        )
    return Score(
        frame=0,
        time=0,
        state="live",
        motion=False,
        crop=Crop(0, 0, 200, 200),
        scale=Scale(mm_per_px=1, source=ScaleSource.DICOM),
        view_name=_VIEWS.get(task) if view == "default" else view,
        **tasks,
    )


def make_attempt(score=0.9, task="hc"):
    return Attempt(
        task=task,
        start=0,
        end=2,
        frames=60,
        reached=True,
        time_to_plane_s=1,
        skill=Skill(),
        score=score,
        parts=ScoreComponents(finding=score, steadiness=1, choice=None),
        fault=None,
        debrief="",
        best_frame=None,
        chosen=None,
        measurement=None,
        acc_observed=None,
        handling=None,
        bundle="test",
    )


def make_clip(*messages, named_task=None, **fields):
    """Return the result of a clip with `messages`. `fields` replace the result's defaults."""
    record = ClipResult.from_metadata(ClipMetadata(), "test")
    builder = ClipRecordBuilder(record, BUNDLE.manifest, named_task)
    for message in messages:
        builder.add_message(message)
    defaults = {"operator": "Ann", "date": datetime.date(2026, 3, 4)}
    return record.model_copy(update=defaults | {"live_frame_count": record.frame_count} | fields)


def write_dicom_still(path, pixels, study_uid, mm_per_px=0.3, **attributes):
    region = build_dataset(
        RegionSpatialFormat=1,
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=mm_per_px / 10,
        PhysicalDeltaY=mm_per_px / 10,
        RegionLocationMaxX1=pixels.shape[1] - 1,
        RegionLocationMaxY1=pixels.shape[0] - 1,
    )
    defaults = {"PatientName": "DOE^JANE", "PatientID": "DOE-1", "StudyDate": "20260304"}
    dataset = build_dataset(
        SOPClassUID=uid.UltrasoundImageStorage,
        StudyInstanceUID=study_uid,
        SeriesInstanceUID=f"{study_uid}.1",
        SequenceOfUltrasoundRegions=[region],
        **defaults | attributes,
    )
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_dicom_report(path, content, study_uid="1.2.3", **attributes):
    """Write a scanner's structured report with the content items `content`."""
    dataset = build_dataset(
        SOPClassUID=uid.ComprehensiveSRStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="SR",
        StudyInstanceUID=study_uid,
        ContentSequence=content,
        **attributes,
    )
    pydicom.dcmwrite(path, dataset, implicit_vr=True, enforce_file_format=True)
    return path


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def read_page_text(path):
    """Return the visible text of the HTML file at `path`, with single spaces."""
    markup = re.sub(r"<style>.*?</style>|</?strong>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


class AuditOutput:
    """Writes the reports on given clip results to `directory`, and reads them back."""

    def __init__(self, directory):
        self.directory = directory

    def run(self, clips, overrides=None, period=None):
        for index, clip in enumerate(clips):
            clip.path, clip.code = f"DOE/{index}", f"c{index}"
        unify_operator_names(clips)
        exams = build_rows(group_exams(clips, b"key"), TASKS, overrides or {})
        summary = AuditSummary(clips, exams, TASKS, period or Period())
        write_reports(summary, Counter(), BUNDLE, CompetenceCriteria(), self.directory)

    def read_page(self, operator=None):
        (path,) = self.directory.glob(f"operator-{operator}-*" if operator else "report.html")
        return read_page_text(path)

    def read_table(self, name, **filters):
        rows = read_csv_rows(self.directory / f"{name}.csv")
        return [row for row in rows if row.items() >= filters.items()]
