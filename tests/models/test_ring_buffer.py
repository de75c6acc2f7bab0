import numpy as np
import pytest

from sonoskill_models.scoring.ring_buffer import FrameRateResampler, RingBuffer


def test_ring_buffer_window_has_last_entries_oldest_first():
    ring = RingBuffer(3)
    for value in range(8):
        ring.push(np.array([value]))
    assert ring.window.ravel().tolist() == [5, 6, 7]


@pytest.mark.parametrize("rate_hz", [10, 25, 30, 50, 60])
def test_resampler_any_frame_rate_gives_30_hz(rate_hz):
    metronome = FrameRateResampler()
    assert sum(
        metronome.count_resampled_frames(n / rate_hz) for n in range(10 * rate_hz + 1)
    ) == pytest.approx(301, abs=1)


def test_resampler_jitter_neither_skips_nor_repeats():
    times_s = np.arange(300) / 30 + np.random.default_rng(0).uniform(-0.01, 0.01, 300)
    assert set(map(FrameRateResampler().count_resampled_frames, times_s)) == {1}


def test_resampler_gap_resets_count():
    metronome = FrameRateResampler()
    for time_s in (0, 1 / 30, 2 / 30, 1.0):
        metronome.count_resampled_frames(time_s)
    assert metronome.count == 1
