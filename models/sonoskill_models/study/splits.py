"""Splitting of clips so that no operator and no subject is in two subsets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sonoskill.errors import InputError
from sonoskill_models.study.cache import CachedClip

_TEST_FRACTION, _VALIDATION_FRACTION = 0.25, 0.15
_MIN_OPERATOR_COUNT = 3
_MAX_PARTITION_COUNT = 200


@dataclass(frozen=True)
class Split:
    name: str
    train: list[CachedClip]
    validation: list[CachedClip]
    test: list[CachedClip]

    def select_task(self, task: str) -> Split:
        """Return this split with only the clips of `task`."""
        subsets = (self.train, self.validation, self.test)
        return Split(
            self.name, *([clip for clip in subset if clip.task == task] for subset in subsets)
        )


def make_splits(clips: Sequence[CachedClip], count: int, seed: int) -> list[Split]:
    """Return `count` splits of `clips` with different test operators, drawn with `seed`.

    Every subset has every task. Raise `InputError` if there are too few operators or subjects.
    """
    operators = sorted({clip.operator for clip in clips})
    if len(operators) < _MIN_OPERATOR_COUNT:
        raise InputError(
            f"the clips are by {len(operators)} operator(s), but training, validation and test"
            f" each need their own: add clips by at least {_MIN_OPERATOR_COUNT} operators"
        )
    tasks = {clip.task for clip in clips}
    splits: dict[frozenset[str], Split] = {}
    for train, validation, test in _generate_partitions(
        clips, operators, np.random.default_rng(seed)
    ):
        if all({clip.task for clip in subset} == tasks for subset in (train, validation, test)):
            split = Split("ABCD"[len(splits)], train, validation, test)
            splits.setdefault(frozenset(clip.operator for clip in test), split)
        if len(splits) == count:
            return list(splits.values())
    raise InputError(
        "the clips cannot be split without sharing an operator or a subject: each task needs"
        f" clips by at least {_MIN_OPERATOR_COUNT} operators, of different subjects"
    )


def split_in_half(clips: Sequence[CachedClip]) -> tuple[list[CachedClip], list[CachedClip]]:
    """Return two halves of `clips` with no subject in common."""
    first_subjects = set(sorted({clip.subject for clip in clips})[::2])
    return [c for c in clips if c.subject in first_subjects], [
        c for c in clips if c.subject not in first_subjects
    ]


def _generate_partitions(
    clips: Sequence[CachedClip], operators: list[str], rng: np.random.Generator
) -> Iterator[list[list[CachedClip]]]:
    """Yield random partitions by operator. A subject in two subsets stays in the smaller."""
    test_count = max(round(_TEST_FRACTION * len(operators)), 1)
    validation_count = max(round(_VALIDATION_FRACTION * (len(operators) - test_count)), 1)
    for _ in range(_MAX_PARTITION_COUNT):
        test, validation, train = np.split(
            rng.permutation(operators), [test_count, test_count + validation_count]
        )
        subsets: dict[str, list[CachedClip]] = {}
        assigned_subjects: set[str] = set()
        for name, subset_operators in (
            ("validation", validation),
            ("test", test),
            ("train", train),
        ):
            subsets[name] = [
                c
                for c in clips
                if c.operator in subset_operators and c.subject not in assigned_subjects
            ]
            assigned_subjects |= {clip.subject for clip in subsets[name]}
        yield [subsets["train"], subsets["validation"], subsets["test"]]
