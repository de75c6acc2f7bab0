"""Resolving which clips share an operator or a subject."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sonoskill_models.assessment.clip_result import ClipResult

_MAX_STUDIES_PER_SUBJECT = 4
"""A patient ID with more DICOM studies than this is taken for an anonymiser's constant."""


def unify_operator_names(clips: Sequence[ClipResult]) -> None:
    """Give the names in `clips` that differ only in letter case their most frequent spelling.

    If an operator has both real and simulated clips, the simulated ones get a separate name.
    """
    counts = Counter(clip.operator for clip in clips if clip.operator)
    by_preference = sorted(counts, key=lambda name: (counts[name], name.istitle(), name))
    spellings = {name.casefold(): name for name in by_preference}
    for clip in clips:
        clip.operator = clip.operator and spellings[clip.operator.casefold()]
    real_operators = {clip.operator for clip in clips if not clip.simulated and not clip.error}
    for clip in clips:
        if clip.operator and clip.simulated and clip.operator in real_operators:
            clip.operator = f"{clip.operator} (simulated)"


def find_constant_subjects(clips: Iterable[ClipResult]) -> set[str]:
    """Return the subjects of `clips` whose patient ID has too many studies to be one patient."""
    studies = defaultdict(set)
    for clip in clips:
        if clip.subject and clip.study and not clip.has_roster_subject:
            studies[clip.subject].add(clip.study)
    return {subject for subject, own in studies.items() if len(own) > _MAX_STUDIES_PER_SUBJECT}
