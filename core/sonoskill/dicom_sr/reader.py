"""Reading the operator's measurements from a DICOM structured report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from pydicom import Dataset

from sonoskill.clips.dicom_file import read_dicom_dataset, translate_dicom_errors
from sonoskill.dicom_sr import codes
from sonoskill.dicom_sr.codes import Code
from sonoskill.errors import InputError

_MAX_FILE_BYTES = 16 * 2**20
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_WEEKS_PER_UNIT = {"d": 1 / 7, "wk": 1.0}
_MAX_SIZE_MM, _MAX_AGE_WEEKS = 500, 45


class StructuredReport(NamedTuple):
    study_uid: str
    timestamp: str
    """ContentDate and ContentTime, which sort as text."""
    sizes_mm: dict[str, float]
    """By task. Empty if the report covers several fetuses."""
    gestational_age_weeks: float | None
    """By the last menstrual period. An age from the biometry is not read."""
    is_from_sonoskill: bool


def read_structured_report(path: Path) -> StructuredReport:
    """Read HC, AC, FL and the menstrual age at `path`, by code and unit, at any depth.

    Items with other codes or units are skipped. A damaged or oversized file is an `InputError`.
    """
    with translate_dicom_errors():
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"the structured report is over {_MAX_FILE_BYTES >> 20} MiB")
        report = read_dicom_dataset(path)
        items = list(_walk_content(report))
        sizes_mm = {
            task: size_mm
            for task, code in codes.SIZE_CODES.items()
            if (size_mm := _select_value(_filter_items(items, code), _MM_PER_UNIT, _MAX_SIZE_MM))
        }
        ages = _filter_items(items, codes.AGE_BY_LMP)
        return StructuredReport(
            study_uid=str(report.get("StudyInstanceUID") or ""),
            timestamp=f"{report.get('ContentDate') or ''}{report.get('ContentTime') or ''}",
            sizes_mm={} if _has_several_fetuses(items) else sizes_mm,
            gestational_age_weeks=_select_value(ages, _WEEKS_PER_UNIT, _MAX_AGE_WEEKS),
            is_from_sonoskill=report.get("Manufacturer") == codes.MANUFACTURER,
        )


def _walk_content(item: Dataset) -> Iterator[Dataset]:
    for child in item.get("ContentSequence") or ():
        yield child
        yield from _walk_content(child)


def _filter_items(items: Iterable[Dataset], concept: Code) -> list[Dataset]:
    return [
        item
        for item in items
        for name in (item.get("ConceptNameCodeSequence") or ())[:1]
        if (name.get("CodeValue"), name.get("CodingSchemeDesignator")) == concept[:2]
    ]


def _select_value(
    items: Iterable[Dataset], unit_factors: Mapping[str, float], max_value: float
) -> float | None:
    """Return the value that a scanner would report from the repeated NUM `items`.

    A value with a selection status wins over a derived one, such as a mean, which wins over plain
    repeats. Values of equal precedence are averaged.
    """
    values_by_precedence = defaultdict(list)
    for item in items:
        modifiers = list(item.get("ContentSequence") or ())
        precedence = tuple(
            bool(_filter_items(modifiers, code))
            for code in (codes.SELECTION_STATUS, codes.DERIVATION)
        )
        for measured in item.get("MeasuredValueSequence") or ():
            for unit in measured.get("MeasurementUnitsCodeSequence") or ():
                factor = unit_factors.get(unit.get("CodeValue"), 0)
                if 0 < (value := float(measured.get("NumericValue") or 0) * factor) <= max_value:
                    values_by_precedence[precedence].append(value)
    if not values_by_precedence:
        return None
    return round(fmean(values_by_precedence[max(values_by_precedence)]), 4)


def _has_several_fetuses(items: list[Dataset]) -> bool:
    def get_identifier(item: Dataset) -> str:
        numbers = item.get("MeasuredValueSequence") or ()
        return str(item.get("TextValue") or [number.get("NumericValue") for number in numbers])

    return any(
        len({get_identifier(item) for item in _filter_items(items, code)}) > 1
        for code in codes.FETUS_IDENTIFIERS
    )
