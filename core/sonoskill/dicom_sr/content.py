"""Constructors for the content items of a structured report (PS3.3, C.17.3)."""

from collections.abc import Sequence
from typing import Any

from pydicom import Dataset

from sonoskill.dicom_sr.codes import Code


def build_dataset(**attributes: Any) -> Dataset:
    """Return a dataset with `attributes`, which are named by their DICOM keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def encode_code(code: Code) -> list[Dataset]:
    """Return `code` as the value of a code sequence."""
    value, scheme, meaning = code
    return [build_dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def build_item(
    value_type: str,
    concept: Code | None,
    relationship: str = "CONTAINS",
    children: Sequence[Dataset] = (),
    **attributes: Any,
) -> Dataset:
    """Return a content item of `value_type`, whose value is given by `attributes`."""
    item = build_dataset(RelationshipType=relationship, ValueType=value_type, **attributes)
    if concept:
        item.ConceptNameCodeSequence = encode_code(concept)
    if children:
        item.ContentSequence = list(children)
    return item


def build_container(concept: Code, children: Sequence[Dataset]) -> Dataset:
    """Return a CONTAINER item named `concept` that holds `children`."""
    return build_item("CONTAINER", concept, children=children, ContinuityOfContent="SEPARATE")


def build_code_item(concept: Code, value: Code, relationship: str) -> Dataset:
    """Return a CODE item that gives `concept` the `value`, in `relationship` to its parent."""
    return build_item("CODE", concept, relationship, ConceptCodeSequence=encode_code(value))


def build_text_item(concept: Code, text: str, relationship: str = "CONTAINS") -> Dataset:
    """Return a TEXT item that gives `concept` the `text`, in `relationship` to its parent."""
    return build_item("TEXT", concept, relationship, TextValue=text)


def build_number_item(
    concept: Code, value: float, unit: str, children: Sequence[Dataset] = ()
) -> Dataset:
    """Return a NUM item with `value` in `unit`, which is a UCUM code."""
    measured = build_dataset(
        NumericValue=f"{value:g}",
        MeasurementUnitsCodeSequence=encode_code(Code(unit, "UCUM", unit)),
    )
    return build_item("NUM", concept, children=children, MeasuredValueSequence=[measured])
