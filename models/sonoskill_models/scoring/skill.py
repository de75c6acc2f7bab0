"""The two skill scores of Wang et al., over a sliding window."""

from collections.abc import Mapping

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.messages import Skill
from sonoskill_models.inference.manifest import Manifest
from sonoskill_models.inference.outputs import NetworkOutputs
from sonoskill_models.inference.skill_predictor import SkillPredictor
from sonoskill_models.scoring.ring_buffer import FrameRateResampler, RingBuffer
from sonoskill_models.scoring.task_model import FramePrediction


def encode_motion(gyro_dps: FloatArray | None) -> FloatArray:
    """Return (4,) float32: `gyro_dps` and a 1, or zeros if it is None."""
    return np.array([0, 0, 0, 0] if gyro_dps is None else [*gyro_dps, 1], np.float32)


class SkillWindow:
    """`pos` is the mean probability over the last τ_pos frames, and is computed exactly.

    `acc` is the fraction of the last τ_acc frames that the task model classified correctly. That
    needs the diagnostic plane, which has not been found yet, so a network predicts it, for the
    tasks for which the bundle has one.
    """

    def __init__(self, predictors: Mapping[str, SkillPredictor], manifest: Manifest) -> None:
        self._predictors, self._manifest = predictors, manifest
        self._rings = {predictor: RingBuffer(manifest.tau) for predictor in predictors.values()}
        self._resampler = FrameRateResampler()
        self._probabilities = RingBuffer(manifest.tau_pos)
        self._motion = RingBuffer(manifest.tau)

    def add_frame(
        self, time_s: float, prediction: FramePrediction, gyro_dps: FloatArray | None
    ) -> int:
        """Add the live frame at `time_s`, and return how many frames of 30 Hz it spans."""
        frame_count = self._resampler.count_resampled_frames(time_s)
        entries = [
            np.array(
                [prediction.encode_task_findings(task) for task in predictor.input_tasks],
                np.float32,
            )
            if predictor.input_tasks
            else prediction.embedding
            for predictor in self._rings
        ]
        for _ in range(frame_count):
            self._probabilities.push(np.array([f.probability for f in prediction.tasks.values()]))
            for ring, entry in zip(self._rings.values(), entries, strict=True):
                ring.push(entry)
            self._motion.push(encode_motion(gyro_dps))
        return frame_count

    def clear_window(self) -> None:
        """Discard the frames that have been added."""
        self._resampler = FrameRateResampler()

    def compute_skill(self, task: str) -> Skill:
        """Return the skill scores of `task`. Each is None until its own window has filled."""
        frame_count, manifest, scores = self._resampler.count, self._manifest, {}
        if predictor := self._predictors.get(task):
            scores = predictor.predict_scores(self._rings[predictor].window, self._motion.window)
        predicted = NetworkOutputs(scores, manifest)

        def round_if_filled(value: float | None, tau: int) -> float | None:
            return round(value, 4) if value is not None and frame_count >= tau else None

        recent = self._probabilities.window[:, list(manifest.tasks).index(task)].tolist()
        return Skill(
            pos=round_if_filled(sum(recent) / len(recent), manifest.tau_pos),
            pos_predicted=round_if_filled(predicted.get_task_scalar(task, "pos"), manifest.tau_pos),
            acc=round_if_filled(predicted.get_task_scalar(task, "acc"), manifest.tau_acc),
        )
