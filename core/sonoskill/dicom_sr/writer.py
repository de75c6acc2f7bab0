"""Writing an exam's biometry as a TID 5000 report in the study of its images."""

import datetime
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from sonoskill.biometry import Biometry
from sonoskill.clips.dicom_file import read_dicom_dataset, translate_dicom_errors
from sonoskill.clips.formats import FileFormat, detect_format
from sonoskill.criteria import CRITERION_TITLES
from sonoskill.dicom_sr.codes import MANUFACTURER, SIZE_CODES, Code
from sonoskill.dicom_sr.content import (
    build_code_item,
    build_container,
    build_dataset,
    build_item,
    build_number_item,
    build_text_item,
)
from sonoskill.errors import InputError
from sonoskill.planes import PlaneResult
from sonoskill.record import ScanRecord
from sonoskill.tasks import AC, FL, HC

_NOTICE = (
    "Unverified automatic measurements from sonoskill, a research device."
    " It is not a medical device. Do not use these values for clinical decisions."
)
_INSTANCE_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_COPIED_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
"""The required attributes of the Patient and General Study modules."""
_OPTIONAL_COPIED_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")
_SERIES_NUMBER = 900
"""High enough to sort after the scanner's own series."""

_COMMENT = Code("121106", "DCM", "Comment")
_EQUATION = Code("121420", "DCM", "Equation")
_SECTION_TASKS = {
    Code("125002", "DCM", "Fetal Biometry"): (HC.name, AC.name),
    Code("125003", "DCM", "Fetal Long Bones"): (FL.name,),
}
"""BPD is left out: its code does not say that ours is outer to outer, so it would be misdated."""
_AGE_EQUATIONS = {
    HC.name: Code("11932-1", "LN", "HC, Hadlock 1984"),
    AC.name: Code("11892-7", "LN", "AC, Hadlock 1984"),
    FL.name: Code("11920-6", "LN", "FL, Hadlock 1984"),
}
_WEIGHT_EQUATION = Code("11746-5", "LN", "EFW by AC, FL, HC, Hadlock 1985")


def read_source_header(path: Path) -> Dataset:
    """Read the attributes of the DICOM image at `path` that a report copies or references.

    A file that is not DICOM, or lacks one of its four UIDs, is an `InputError`.
    """
    header = Dataset()
    if path.is_file() and detect_format(path) is FileFormat.DICOM:
        with translate_dicom_errors():
            dataset = read_dicom_dataset(path)
            keywords = (*_INSTANCE_KEYWORDS, *_COPIED_KEYWORDS, *_OPTIONAL_COPIED_KEYWORDS)
            header = build_dataset(**{k: str(value) for k in keywords if (value := dataset.get(k))})
    for keyword in _INSTANCE_KEYWORDS:
        if not header.get(keyword):
            raise InputError(f"a structured report needs DICOM input, and this has no {keyword}")
    return header


def encode_structured_report(
    record: ScanRecord, sources: Sequence[Dataset], created: datetime.datetime
) -> bytes:
    """Return the DICOM file of a Comprehensive SR with the biometry of `record`.

    `sources` are the images' headers, from `read_source_header`. Sources of more than one study
    or patient are an `InputError`.
    """
    if len({(source.StudyInstanceUID, source.get("PatientID")) for source in sources}) > 1:
        raise InputError("a structured report covers one study: score one study at a time")
    report = build_container(
        Code("125000", "DCM", "OB-GYN Ultrasound Procedure Report"), _build_content(record)
    )
    del report.RelationshipType
    with translate_dicom_errors():
        attributes = {keyword: sources[0].get(keyword) for keyword in _COPIED_KEYWORDS}
        attributes |= {k: value for k in _OPTIONAL_COPIED_KEYWORDS if (value := sources[0].get(k))}
        report.update(build_dataset(**attributes))
        if not all(str(value).isascii() for value in (*attributes.values(), record.bundle)):
            report.SpecificCharacterSet = "ISO_IR 192"
        report.update(_build_document_attributes(sources, created))
        report.file_meta = FileMetaDataset()
        report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        pydicom.dcmwrite(buffer := io.BytesIO(), report, enforce_file_format=True)
    return buffer.getvalue()


def _build_document_attributes(sources: Sequence[Dataset], created: datetime.datetime) -> Dataset:
    return build_dataset(
        SOPClassUID=uid.ComprehensiveSRStorage,
        SOPInstanceUID=uid.generate_uid(None),
        Modality="SR",
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=_SERIES_NUMBER,
        SeriesDescription="sonoskill biometry, unverified, research use only",
        ReferencedPerformedProcedureStepSequence=[],
        Manufacturer=MANUFACTURER,
        ManufacturerModelName="sonoskill (research device)",
        SoftwareVersions=version("sonoskill"),
        ContentQualification="RESEARCH",
        InstanceNumber=1,
        ContentDate=f"{created:%Y%m%d}",
        ContentTime=f"{created:%H%M%S}",
        CompletionFlag="PARTIAL",
        PreliminaryFlag="PRELIMINARY",
        VerificationFlag="UNVERIFIED",
        PerformedProcedureCodeSequence=[],
        CurrentRequestedProcedureEvidenceSequence=[_build_evidence(sources)],
        ContentTemplateSequence=[build_dataset(MappingResource="DCMR", TemplateIdentifier="5000")],
    )


def _build_evidence(sources: Sequence[Dataset]) -> Dataset:
    references = defaultdict(list)
    for source in {source.SOPInstanceUID: source for source in sources}.values():
        references[source.SeriesInstanceUID].append(
            build_dataset(
                ReferencedSOPClassUID=source.SOPClassUID,
                ReferencedSOPInstanceUID=source.SOPInstanceUID,
            )
        )
    series = [
        build_dataset(SeriesInstanceUID=series_uid, ReferencedSOPSequence=instances)
        for series_uid, instances in references.items()
    ]
    study_uid = sources[0].StudyInstanceUID
    return build_dataset(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)


def _build_content(record: ScanRecord) -> list[Dataset]:
    biometry = record.biometry
    content = [*_build_observer_context(record.bundle), _build_summary(biometry, record.planes)]
    for section, tasks in _SECTION_TASKS.items():
        if groups := [_build_group(task, biometry) for task in tasks if task in biometry.sizes_mm]:
            content.append(build_container(section, groups))
    return content


def _build_observer_context(bundle_identity: str | None) -> list[Dataset]:
    """Return TID 1002 for a device. Its UID is the same for the same models."""
    context, device_name = "HAS OBS CONTEXT", f"sonoskill research device, {bundle_identity}"
    device_uid = uid.generate_uid(entropy_srcs=[device_name])
    return [
        build_code_item(
            Code("121005", "DCM", "Observer Type"), Code("121007", "DCM", "Device"), context
        ),
        build_item("UIDREF", Code("121012", "DCM", "Device Observer UID"), context, UID=device_uid),
        build_text_item(Code("121013", "DCM", "Device Observer Name"), device_name, context),
    ]


def _build_summary(biometry: Biometry, planes: Mapping[str, PlaneResult]) -> Dataset:
    """Return TID 5002, with a comment for each size that is absent or needs caution."""
    comments = [_NOTICE]
    for task, plane in planes.items():
        if task in SIZE_CODES and (caveat := _describe_caveat(plane, task in biometry.sizes_mm)):
            comments.append(f"{SIZE_CODES[task].meaning}: {caveat}.")
    children = [build_text_item(_COMMENT, comment) for comment in comments]
    if biometry.weight_g:
        equation = build_code_item(_EQUATION, _WEIGHT_EQUATION, "INFERRED FROM")
        weight = build_number_item(
            Code("11727-5", "LN", "Estimated Weight"), biometry.weight_g.value, "g", [equation]
        )
        children.append(build_container(Code("125008", "DCM", "Fetus Summary"), [weight]))
    return build_container(Code("121111", "DCM", "Summary"), children)


def _describe_caveat(plane: PlaneResult, has_size: bool) -> str | None:
    if plane.best_image is None:
        return "no image of this plane was found"
    if plane.repeats_disagree:
        return "left out, because repeated measurements disagree"
    if not has_size:
        return "left out, because no image is fit to measure and has a scale"
    titles = "; ".join(CRITERION_TITLES[name] for name in plane.failed_criteria)
    return f"the image does not meet these criteria: {titles}" if titles else None


def _build_group(task: str, biometry: Biometry) -> Dataset:
    """Return TID 5008. It has no centile, since DICOM has no code for INTERGROWTH-21st."""
    children = [build_number_item(SIZE_CODES[task], biometry.sizes_mm[task].value, "mm")]
    if age := biometry.ages_weeks.get(task):
        equation = build_code_item(_EQUATION, _AGE_EQUATIONS[task], "INFERRED FROM")
        concept = Code("18185-9", "LN", "Gestational Age")
        children.append(build_number_item(concept, round(7 * age.value), "d", [equation]))
    return build_container(Code("125005", "DCM", "Biometry Group"), children)
