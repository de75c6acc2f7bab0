"""A mock NGIMU's datagrams, with Wi-Fi faults. The gyroscope's x value is the true time."""

from dataclasses import dataclass

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.osc import build_sensors_datagram


@dataclass(frozen=True)
class FaultInjectionConfig:
    start_s: float = 12.0
    drift: float = 300e-6
    step_s: float = -5.0
    repeats: float = 0.15
    gap_s: float = 0.15
    jitter_s: float = 0.02


def schedule_datagrams(
    times_s: FloatArray, faults: FaultInjectionConfig
) -> list[tuple[float, bytes]]:
    """Return (arrival time in seconds, datagram) for samples taken at `times_s`, by arrival.

    With `faults`, the device's clock steps at the midpoint, and there is a gap every 4 s.
    """
    rng = np.random.default_rng(0)
    tags_s = (
        faults.start_s + times_s * (1 + faults.drift) + faults.step_s * (times_s > times_s[-1] / 2)
    )
    tags_s = np.where(rng.random(len(tags_s)) < faults.repeats, np.roll(tags_s, 1), tags_s) % 2**32
    arrivals_s = times_s + rng.uniform(0, faults.jitter_s, len(times_s))
    sent = np.flatnonzero((times_s + 1) % 4 >= faults.gap_s)[1:]
    return sorted(
        (arrivals_s[n], build_sensors_datagram(tags_s[n], [times_s[n], 0, 0])) for n in sent
    )
