import asyncio
import socket
from contextlib import suppress

import numpy as np
import pytest
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import build_msg

from mock_ngimu import FaultInjectionConfig, schedule_datagrams
from sonoskill import Client
from sonoskill.osc import build_sensors_datagram
from sonoskill_server.motion_alignment import MotionAligner
from sonoskill_server.ngimu import NgimuListener
from sonoskill_server.settings import RoomSettings
from support import run_test_server, wait_until


def measure_alignment_errors_s(faults, offset_s=0.0):
    """Return each frame's alignment error. The mock gyroscope reports the true time."""
    now_s = 0.0
    imu, aligner = NgimuListener(RoomSettings(), lambda: now_s), MotionAligner(offset_s)
    frames = [(n / 30 + 0.005 + offset_s, n / 30) for n in range(30, 570)]
    errors_s = []
    for now_s, event in sorted(
        [*schedule_datagrams(np.arange(8000) / 400, faults), *frames], key=lambda e: e[0]
    ):
        if isinstance(event, bytes):
            imu.datagram_received(event, ("127.0.0.1", 9000))
            continue
        aligner.observe_arrival(5000 + event, now_s)
        gyro = aligner.align_motion(5000 + event, imu.pop_samples())[0].get_angular_velocity(
            5000 + event
        )
        errors_s.append(np.nan if gyro is None else gyro[0] - (event - 1 / 60))
    return np.array(errors_s)


@pytest.mark.parametrize("start_s", [0.5, 3.97e9, 2**32 - 8], ids=["unset", "set", "wrapping"])
@pytest.mark.parametrize("step_s", [-3600, -0.4, 2])
def test_alignment_with_clock_and_network_faults_is_within_one_frame(start_s, step_s):
    errors_s = measure_alignment_errors_s(
        FaultInjectionConfig(start_s=start_s, step_s=step_s, gap_s=0)
    )
    assert np.abs(errors_s).max() < 1 / 30


def test_alignment_in_gap_gives_no_motion():
    assert 0 < np.isnan(measure_alignment_errors_s(FaultInjectionConfig())).mean() < 0.05


def test_alignment_offset_compensates_video_delay():
    assert (
        np.abs(measure_alignment_errors_s(FaultInjectionConfig(gap_s=0), offset_s=0.25)).max()
        < 1 / 30
    )


def test_listener_named_device_is_configured_and_others_ignored():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as device,
        socket.socket(type=socket.SOCK_DGRAM) as other_sender,
    ):
        device.bind(("127.0.0.1", 0))
        device.settimeout(20)
        other_sender.bind(("127.0.0.2", 0))
        with run_test_server({"ngimu": f"127.0.0.1:{device.getsockname()[1]}"}) as server:
            client = Client(server.url)
            settings = {
                m.address: m.params for m in (OscMessage(device.recv(99)) for _ in range(5))
            }
            port = client.status().osc_port
            assert settings == {
                "/wifi/send/ip": ["127.0.0.1"],
                "/wifi/send/port": [port],
                "/rate/sensors": [400.0],
                "/rate/battery": [1.0],
                "/apply": [],
            }
            other_sender.sendto(build_sensors_datagram(1, [9, 9, 9]), ("127.0.0.1", port))
            battery = build_msg("/battery", [81.0, float("inf"), 4.0, 0.0, "Charging"]).dgram
            for datagram in (b"\xff" * 50, build_sensors_datagram(1, [1, 2, 3]), battery):
                device.sendto(datagram, ("127.0.0.1", port))
            wait_until(lambda: client.status().imu.battery_percent == 81)
            assert server.service.rooms["default"].imu.pop_samples()[:, 1:].tolist() == [[1, 2, 3]]


def collect_apply_messages(replies=()):
    """Return the time and port of each `/apply` in a day, and the listener's port."""

    async def simulate_day(device):
        now_s, address, applies = 0, device.getsockname(), []
        imu = NgimuListener(
            RoomSettings(ngimu=f"127.0.0.1:{address[1]}", osc_port=0), lambda: now_s
        )
        await imu.listen("127.0.0.1")
        for now_s in range(0, 86_400, 2):
            if now_s in replies:
                imu.datagram_received(replies[now_s], address)
            imu.resend_configuration()
            with suppress(BlockingIOError):
                while True:
                    datagram, (_, port) = device.recvfrom(99)
                    if OscMessage(datagram).address == "/apply":
                        applies.append((now_s, port))
        imu.close()
        return applies, imu.port

    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.bind(("127.0.0.1", 0))
        device.setblocking(False)
        return asyncio.run(simulate_day(device))


def test_listener_silent_device_gets_twenty_retries_from_other_socket(caplog):
    applies, listening_port = collect_apply_messages()
    assert len(applies) == 20
    assert applies[-1][0] > 3600
    assert listening_port not in {port for _, port in applies}
    assert "has not acknowledged" in caplog.text


def test_listener_acknowledgement_stops_retries_until_device_returns():
    echo = build_msg("/rate/sensors", 400.0).dgram
    applies, _ = collect_apply_messages(
        {2: echo, 500: build_sensors_datagram(1, [0, 0, 0]), 506: echo}
    )
    assert [time_s for time_s, _ in applies] == [0, 504]
