"""Frame quality and operator skill in fetal ultrasound. For research: not a medical device.

>>> from sonoskill import Models, open_clip, record_clip
>>> with open_clip("scan.mp4") as clip:
...     for attempt in record_clip(clip, Models()).attempts:
...         print(attempt.task, attempt.measurement)

Each name is loaded when it is first used, so importing this package loads no library.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sonoskill.clips import Clip, Setup, open_clip
    from sonoskill.errors import InputError
    from sonoskill.frames import Frame
    from sonoskill.framing import Framing
    from sonoskill.messages import Attempt, Score
    from sonoskill.motion import Motion
    from sonoskill.record import ScanRecord
    from sonoskill_clients.client import Client, ServiceError
    from sonoskill_models.assessment.score_table import score_table
    from sonoskill_models.batch import record_clip, score_clip
    from sonoskill_models.inference.models import Models
    from sonoskill_models.scorer import Scorer
    from sonoskill_models.study.extraction import extract
    from sonoskill_models.study.labelling.pipeline import label
    from sonoskill_models.study.pipeline import evaluate, train

__all__ = [
    "Attempt",
    "Client",
    "Clip",
    "Frame",
    "Framing",
    "InputError",
    "Models",
    "Motion",
    "ScanRecord",
    "Score",
    "Scorer",
    "ServiceError",
    "Setup",
    "evaluate",
    "extract",
    "label",
    "open_clip",
    "record_clip",
    "score_clip",
    "score_table",
    "train",
]

_EXPORTS_BY_MODULE = {
    "sonoskill.clips": ("Clip", "Setup", "open_clip"),
    "sonoskill.errors": ("InputError",),
    "sonoskill.frames": ("Frame",),
    "sonoskill.framing": ("Framing",),
    "sonoskill.messages": ("Attempt", "Score"),
    "sonoskill.motion": ("Motion",),
    "sonoskill.record": ("ScanRecord",),
    "sonoskill_clients.client": ("Client", "ServiceError"),
    "sonoskill_models.batch": ("record_clip", "score_clip"),
    "sonoskill_models.inference.models": ("Models",),
    "sonoskill_models.scorer": ("Scorer",),
    "sonoskill_models.assessment.score_table": ("score_table",),
    "sonoskill_models.study.extraction": ("extract",),
    "sonoskill_models.study.labelling.pipeline": ("label",),
    "sonoskill_models.study.pipeline": ("evaluate", "train"),
}


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'sonoskill' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
