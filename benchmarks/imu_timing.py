"""The error of motion timestamps after alignment, with a mock NGIMU on loopback.

    python benchmarks/imu_timing.py LOG.csv

The mock keeps the timing of a real NGIMU export and adds faults. Its gyroscope reads the true
time, and the scan is recorded, so the recording shows where each sample was put.
"""

import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from local_services import run_server_process
from mock_ngimu import FaultInjectionConfig, schedule_datagrams
from sonoskill import Client
from sonoskill.clips import find_clips, open_clip
from sonoskill.clips.sensors import read_sensors
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.scan import SimulatedScan

DURATION_S = 20


def main(log_path: Path) -> None:
    times_s = read_sensors(log_path).time_s
    datagrams = schedule_datagrams(times_s[times_s < DURATION_S], FaultInjectionConfig())
    rng = np.random.default_rng(0)
    frames = list(
        SimulatedScan(Phantom("hc", 0, width=320), rng, skill=0.5, duration_s=DURATION_S).frames()
    )
    with tempfile.TemporaryDirectory() as directory:
        with (
            run_server_process("--recordings", directory) as (url, _),
            Client(url).source() as source,
        ):
            port, start_s = Client(url).new_scan(record=True).osc_port, time.monotonic() + 0.1

            def send_mock_datagrams() -> None:
                with socket.socket(type=socket.SOCK_DGRAM) as udp:
                    for arrival_s, datagram in datagrams:
                        time.sleep(max(start_s + arrival_s - time.monotonic(), 0))
                        udp.sendto(datagram, ("127.0.0.1", port))

            threading.Thread(target=send_mock_datagrams).start()
            for frame in frames:
                time.sleep(max(start_s + frame.time_s - time.monotonic(), 0))
                source.score(frame)
        with open_clip(find_clips(Path(directory))[0]) as clip:
            errors_ms = 1000 * np.abs(clip.motion.time_s - clip.motion.gyro_dps[:, 0])
    print(f"{len(errors_ms)} of {len(datagrams)} samples placed; a frame lasts 33.3 ms")
    print(
        "error in ms: median {:.1f}, p99 {:.1f}, worst {:.1f}".format(
            *np.percentile(errors_ms, [50, 99, 100])
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
