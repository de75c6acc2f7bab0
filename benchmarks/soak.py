"""A long run with faults in one room, checking every score of another, which a page watches.

python benchmarks/soak.py [MINUTES]
"""

import asyncio
import itertools
import shutil
import socket
import sys
import tempfile
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import psutil
import uvloop
from playwright.async_api import async_playwright
from websockets import WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from harness import compute_p50_p99, get_memory_mb, render_plane_frames
from live import pack_frames
from load import get_frames_url, get_previews_url, renumber_frame, send_frames, send_motion
from local_services import run_server_process
from offline import write_h264_video
from sonoskill import Client
from sonoskill.clips import find_clips, open_clip
from sonoskill.frames import Frame
from sonoskill.osc import build_sensors_datagram
from sonoskill_models.inference.manifest import TAU_POS
from sonoskill_models.inference.models import Models
from sonoskill_models.scoring.task_model import TaskModel

_FATAL_WIDTH = 328
_FAULTY_SERVER = f"""
from sonoskill_clients.cli import main
from sonoskill_models.scoring.task_model import TaskModel
import logging
logging.disable()
read = TaskModel.predict_frame
TaskModel.predict_frame = lambda self, pixels, *more: (
    1 / 0 if pixels.shape[1] == {_FATAL_WIDTH} else read(self, pixels, *more)
)
main()
"""


class FaultInjector:
    """Each public method injects one fault, in the room `rough` unless it says otherwise."""

    def __init__(self, url: str, video: Path) -> None:
        self._url, self._video = url, video.read_bytes()
        self._osc = ("127.0.0.1", Client(url, room="rough").status().osc_port)
        self._small, self._large, self._fatal = (
            pack_frames(render_plane_frames(size, 15))
            for size in ((320, 240), (1280, 960), (_FATAL_WIDTH, 240))
        )

    async def stall_viewer(self) -> None:
        """Connect a viewer that reads nothing, send frames, and abort the viewer."""
        url = get_previews_url(get_frames_url(self._url, "rough"))
        viewer = await connect(url, proxy=None, max_queue=1)
        await self._send_videos(self._large * 4)
        viewer.transport.abort()

    async def abort_source(self) -> None:
        """Abort a source's connection in the middle of a message."""
        connection = await self._connect_source()
        connection.transport.write(b"\x82\xff" + (10**6).to_bytes(8) + bytes(5000))
        connection.transport.abort()

    async def restart_with_new_resolution(self) -> None:
        """Restart the frame numbers twice, the second time at a larger frame size."""
        await self._send_videos(self._small, self._small, self._large)

    async def flood_room(self) -> None:
        """Send large frames with no delay between them."""
        await self._send_videos(self._large * 10, period_s=0)

    async def connect_second_source(self) -> None:
        """Connect a second source to the room `default`, which already has one."""
        await self._send_videos(self._small, room="default")

    async def send_invalid_motion(self) -> None:
        """Send non-finite motion samples and random datagrams, and then valid frames."""
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            for number in range(100):
                udp.sendto(build_sensors_datagram(number + 1, [np.nan, np.inf, 1]), self._osc)
                udp.sendto(np.random.default_rng(number).bytes(90), self._osc)
        await self._send_videos(self._small)

    async def send_invalid_frames(self) -> None:
        """Send frames that make the model raise, truncated frames, and then valid frames."""
        await self._send_videos(
            self._fatal, [message[:999] for message in self._small], self._small
        )

    async def abandon_upload(self) -> None:
        """Upload a video, and disconnect without reading the response."""
        async with (
            httpx2.AsyncClient(trust_env=False, timeout=300) as http,
            http.stream("POST", f"{self._url}/v1/score?stream=true", files={"video": self._video}),
        ):
            pass

    async def _connect_source(self, room: str = "rough") -> ClientConnection:
        return await connect(
            get_frames_url(self._url, room), compression=None, proxy=None, max_queue=None
        )

    async def _send_videos(
        self, *videos: list[bytes], room: str = "rough", period_s: float = 1 / 30
    ) -> None:
        with suppress(WebSocketException):
            async with await self._connect_source(room) as connection:
                for number, message in itertools.chain(*map(enumerate, videos)):
                    await connection.send(renumber_frame(message, number))
                    await asyncio.sleep(period_s)


def _get_page_memory_mb() -> int:
    """Return the MB of the browser's largest renderer. Its other processes are transient."""
    sizes = [0]
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "--type=renderer" in " ".join(process.cmdline()):
                sizes.append(get_memory_mb(process))
    return max(sizes)


async def run_soak_test(
    url: str, server: psutil.Process, faults: FaultInjector, minutes: float
) -> bool:
    """Inject `faults` for `minutes` into the `server` at `url`, and print the counters.

    Return whether every score was correct and every dropped frame was counted.
    """
    models = Models()
    images, task_model = render_plane_frames(), TaskModel.from_models(models)
    expected = [task_model.predict_frame(image).tasks["hc"] for image in images]
    counts: Counter[str] = Counter()
    recent: deque[float] = deque(maxlen=TAU_POS)
    memory_mb = []

    def check_score(score: dict[str, Any]) -> None:
        finding, hc = expected[score["frame"] % len(expected)], score["hc"]
        is_correct = (
            score["state"] == "live"
            and hc["probability"] == finding.probability
            and finding.outline is not None
            and abs(hc["circumference_px"] - finding.outline.size) < 0.1
        )
        if score["dropped"] != counts["dropped"]:  # The next frame stands in for those skipped.
            counts["dropped"] = score["dropped"]
            recent.clear()
        recent.append(finding.probability)
        if len(recent) == TAU_POS and hc["skill"]["pos"] is not None:
            is_correct &= abs(hc["skill"]["pos"] - sum(recent) / TAU_POS) < 1e-3
        counts["wrong scores"] += not is_correct
        counts["frames without motion"] += not score["motion"]

    async def inject_faults() -> None:
        for name in itertools.cycle(
            name for name in vars(FaultInjector) if not name.startswith("_")
        ):
            await asyncio.sleep(2)
            await getattr(faults, name)()
            counts[name] += 1
            memory_mb.append((get_memory_mb(server), _get_page_memory_mb()))

    async with async_playwright() as playwright, asyncio.TaskGroup() as group:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        await (await browser.new_page()).goto(url)
        ports = [Client(url).status().osc_port or 0]
        background_tasks = [
            group.create_task(inject_faults()),
            group.create_task(send_motion(ports)),
        ]
        counters = await send_frames(
            get_frames_url(url, "default"), pack_frames(images), 60 * minutes, check=check_score
        )
        for task in background_tasks:
            task.cancel()
    uncounted = counters.sent - counters.scored - counters.counted_drops
    print(dict(counts))
    print(
        f"{counters.sent} frames sent, {counters.counted_drops} drops counted,"
        f" {uncounted} uncounted"
    )
    print(
        "round trip in ms: p50 {:.1f}, p99 {:.1f}".format(*compute_p50_p99(counters.round_trips_ms))
    )
    for name, series in zip(("service", "page"), np.array(memory_mb).T, strict=True):
        sixths = np.array_split(series, 6)
        print(
            f"the {name}'s peak MB in each sixth:", *(int(part.max(initial=0)) for part in sixths)
        )
    return not counts["wrong scores"] and not uncounted


def main(minutes: float) -> bool:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, images = Path(temporary_directory), render_plane_frames((320, 240))
        (config := directory / "rooms.toml").write_text("rooms.rough.osc_port = 0")
        options = ["--config", str(config), "--recordings", str(directory / "recordings")]
        options += ["--data", str(directory / "data")]
        with run_server_process(*options, command=[sys.executable, "-c", _FAULTY_SERVER]) as (
            url,
            server,
        ):
            faults = FaultInjector(url, write_h264_video(directory / "clip.mp4", images, 600))
            for room in ("default", "rough"):
                Client(url, room=room).new_scan(operator="soak")
            passed = uvloop.run(run_soak_test(url, server, faults, minutes))
            last = Client(url, room="last")
            last.new_scan(record=True)
            with last.source() as recorded:
                for number, image in enumerate(images):
                    recorded.score(Frame(number, number / 30, image))
                server.terminate()
                server.wait(30)
        with open_clip(find_clips(directory / "recordings")[0]) as clip:
            recorded_count = sum(1 for _ in clip.frames())
    print(f"SIGTERM while recording kept {recorded_count} of {len(images)} frames")
    return passed and recorded_count == len(images)


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if sys.argv[1:] else 30))
