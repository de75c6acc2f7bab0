"""The coded concepts that the reader and the writer share."""

from typing import NamedTuple

from sonoskill.tasks import AC, FL, HC

MANUFACTURER = "sonoskill"
"""The Manufacturer of our own reports, by which they are told from an operator's."""


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str


SIZE_CODES = {
    HC.name: Code("11984-2", "LN", "Head Circumference"),
    AC.name: Code("11979-2", "LN", "Abdominal Circumference"),
    FL.name: Code("11963-6", "LN", "Femur Length"),
}
AGE_BY_LMP = Code("11885-1", "LN", "Gestational Age by LMP")
DERIVATION = Code("121401", "DCM", "Derivation")
SELECTION_STATUS = Code("121404", "DCM", "Selection Status")
FETUS_IDENTIFIERS = (
    Code("11951-1", "LN", "Fetus ID"),
    Code("121030", "DCM", "Subject ID"),
    Code("121037", "DCM", "Fetus number"),
)
