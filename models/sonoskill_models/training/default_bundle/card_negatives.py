"""The model card's table on video that shows none of the tasks' planes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from sonoskill.clips import open_clip
from sonoskill.errors import InputError
from sonoskill.frames import FRAME_RATE_HZ, Frame
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer
from sonoskill_models.training.default_bundle.markdown import Row, format_count, format_table
from sonoskill_models.training.samples import negatives
from sonoskill_models.training.samples.stills import ANATOMY, OTHER_VIEWS, Still, ViewClass

_FRAMES_PER_STILL = 12


def generate_tables(stills: Sequence[Still], data_directory: Path, models: Models) -> Iterator[str]:
    """Yield the table for `models` on video made from `stills`, and on `data_directory`'s clips."""
    other_views = set(OTHER_VIEWS) - ANATOMY.keys()
    rng = np.random.default_rng(2**40)
    videos: dict[str, Iterable[Iterable[Frame]]] = {
        "Stills of breasts and water tanks, with simulated motion": (
            _animate_still(still) for still in stills if still.view is ViewClass.OTHER_ORGAN
        ),
        "Stills of other fetal views, with simulated motion": (
            _animate_still(still) for still in stills if still.view in other_views
        ),
        "Real eye scans": map(_read_clip_frames, sorted(data_directory.glob("not_fetal/*"))),
        "Real DICOM samples of other organs": map(
            _read_clip_frames, sorted(data_directory.glob("dicom/*"))
        ),
        "Blanks, noise, menus and shapes, drawn as for training": (
            [Frame(0, 0, negatives.draw_non_ultrasound(rng).pixels)] for _ in range(300)
        ),
    }
    header = ["", "Frames outlined", "Frames flagged", "Attempts", "With a size"]
    rows = ([label, *_count_false_results(clips, models)] for label, clips in videos.items())
    yield format_table("Video with none of the planes", header, rows)


def _count_false_results(clips: Iterable[Iterable[Frame]], models: Models) -> Row:
    outlined, flagged, attempts = [], [], []
    for frames in clips:
        scorer = Scorer(models)
        for result in map(scorer.score, frames):
            outlined.append(any(task.outline for task in result.score.tasks.values()))
            flagged.append(any(task.positive for task in result.score.tasks.values()))
            attempts += result.attempts
        attempts += scorer.finish()
    measured_count = sum(attempt.measurement is not None for attempt in attempts)
    return [format_count(outlined), format_count(flagged), str(len(attempts)), str(measured_count)]


def _animate_still(still: Still) -> Iterator[Frame]:
    """Yield frames that drift, turn and zoom over `still`."""
    pixels = letterbox_image(still.read_image(), 640, 480)
    for index in range(_FRAMES_PER_STILL):
        turn, zoom, shift = np.sin((index - 6) / np.array([11, 18, 8])).tolist()
        affine = cv2.getRotationMatrix2D((320, 240), 8 * turn, 1 + 0.08 * zoom)
        affine[0, 2] += 25 * shift
        yield Frame(index, index / FRAME_RATE_HZ, cv2.warpAffine(pixels, affine, (640, 480)))


def _read_clip_frames(path: Path) -> Iterator[Frame]:
    with suppress(InputError), open_clip(path) as clip:
        yield from clip.frames()
