import datetime
import io
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom.sr.codedict import codes as standard_codes

from exam_support import (
    SIZES_MM,
    make_clip,
    make_score,
    write_dicom_report,
    write_dicom_still,
)
from sonoskill.dicom_sr import codes
from sonoskill.dicom_sr.codes import Code
from sonoskill.dicom_sr.content import (
    build_code_item,
    build_container,
    build_number_item,
    build_text_item,
)
from sonoskill.dicom_sr.reader import read_structured_report
from sonoskill.dicom_sr.writer import encode_structured_report, read_source_header
from sonoskill.errors import InputError
from sonoskill.record import merge_records

HC, FL = codes.SIZE_CODES["hc"], codes.SIZE_CODES["fl"]
SECTION = Code("125002", "DCM", "Fetal Biometry")
MEAN = Code("373098007", "SCT", "Mean")
PIXELS = np.zeros((20, 20), np.uint8)


def encode_exam(directory, *scores, studies=("1.2.3",), **attributes):
    record = merge_records([("c1", make_clip(score)) for score in scores])
    paths = [write_dicom_still(directory / study, PIXELS, study, **attributes) for study in studies]
    headers = [read_source_header(path) for path in paths]
    return encode_structured_report(record, headers, datetime.datetime(2026, 3, 4))


@pytest.fixture
def report_path(tmp_path):
    (path := tmp_path / "report.dcm").write_bytes(encode_exam(tmp_path, *map(make_score, SIZES_MM)))
    return path


def test_writer_report_round_trips_and_is_unverified_in_the_source_study(report_path):
    report, dataset = read_structured_report(report_path), pydicom.dcmread(report_path)
    assert (report.sizes_mm, report.study_uid) == (SIZES_MM, "1.2.3")
    assert (report.is_from_sonoskill, report.gestational_age_weeks) == (True, None)
    assert (dataset.VerificationFlag, dataset.ContentQualification) == ("UNVERIFIED", "RESEARCH")
    assert (dataset.PatientID, dataset.PatientName) == ("DOE-1", "DOE^JANE")


def test_writer_uses_standard_codes_and_omits_bpd(report_path):
    values = {e.value for e in pydicom.dcmread(report_path).iterall() if e.keyword == "CodeValue"}
    ln, dcm = standard_codes.LN, standard_codes.DCM
    expected = (ln.HeadCircumference, ln.EstimatedWeight, ln.FLHadlock1984, dcm.FetalLongBones)
    assert {code.value for code in expected} <= values
    assert ln.BiparietalDiameter.value not in values


@pytest.mark.parametrize("tool", ["dsrdump", "dciodvfy"])
def test_writer_report_is_accepted_by_external_validator(report_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    process = subprocess.run([tool, report_path], capture_output=True, text=True, check=True)
    assert not any(text in process.stderr for text in ("Error", "E: ", "W: "))


def test_writer_omits_unfit_and_disagreeing_sizes(tmp_path):
    scores = make_score("hc", "cerebellar"), make_score("ac"), make_score("ac", size_mm=190)
    (path := tmp_path / "report.dcm").write_bytes(encode_exam(tmp_path, *scores))
    assert read_structured_report(path).sizes_mm == {}
    assert b"repeated measurements disagree" in path.read_bytes()


def test_writer_preserves_a_non_ascii_patient_name(tmp_path):
    attributes = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Vößler^Ida"}
    report = encode_exam(tmp_path, make_score("hc"), **attributes)
    assert pydicom.dcmread(io.BytesIO(report)).PatientName == "Vößler^Ida"


def test_writer_two_studies_are_rejected(tmp_path):
    with pytest.raises(InputError, match="one study"):
        encode_exam(tmp_path, make_score("hc"), studies=("1.2.3", "1.2.4"))


def test_reader_converts_units_and_prefers_the_selected_or_derived_value(tmp_path):
    derivation = build_code_item(codes.DERIVATION, MEAN, "HAS CONCEPT MOD")
    selection = build_code_item(codes.SELECTION_STATUS, MEAN, "HAS PROPERTIES")
    items = [
        *(build_number_item(HC, size_cm, "cm") for size_cm in (17.0, 17.2)),
        build_number_item(HC, 17.5, "cm", [derivation]),
        build_number_item(FL, 31, "mm", [selection]),
        build_number_item(FL, 33, "mm", [derivation]),
        build_number_item(codes.SIZE_CODES["ac"], 50, "%"),
        build_number_item(Code(HC.value, "GEK", "Private"), 1, "mm", [selection]),
        build_number_item(codes.AGE_BY_LMP, 140, "d"),
    ]
    path = write_dicom_report(tmp_path / "sr", [build_container(SECTION, items)])
    report = read_structured_report(path)
    assert (report.sizes_mm, report.gestational_age_weeks) == ({"hc": 175, "fl": 31}, 20)


def test_reader_twins_give_no_sizes(tmp_path):
    sections = [
        build_container(
            SECTION,
            [build_text_item(codes.FETUS_IDENTIFIERS[0], fetus), build_number_item(HC, 175, "mm")],
        )
        for fetus in "AB"
    ]
    assert read_structured_report(write_dicom_report(tmp_path / "sr", sections)).sizes_mm == {}


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(132, 4000), st.binary(min_size=1, max_size=4))
def test_reader_damaged_file_gives_sizes_in_range_or_input_error(report_path, offset, damage):
    content = bytearray(report_path.read_bytes())
    content[offset : offset + len(damage)] = damage
    (path := report_path.with_name("damaged.dcm")).write_bytes(content)
    try:
        sizes_mm = read_structured_report(path).sizes_mm
    except InputError:
        return
    assert all(0 < size_mm <= 500 for size_mm in sizes_mm.values())
