"""The service's own grabber."""

import pytest

from local_services import run_server_process
from sonoskill import Client
from sonoskill.messages import Score
from sonoskill_models.simulation.screens import draw_ruler
from support import (
    create_video,
    get_phantom,
    render_section,
    wait_until,
    write_video,
)

IMAGES = [
    draw_ruler(frame.pixels, get_phantom(width=800).geometry.mm_per_px)
    for frame in create_video((render_section(width=800), 12))
]


@pytest.mark.slow
def test_serve_capture_interrupted_slow_grabber_is_scored_and_reported(tmp_path):
    """The file stands in for a device: black at a change of signal, and gone at its end."""
    device = write_video(tmp_path / "a.mkv", [IMAGES[0] * 0] * 3 + IMAGES)
    with run_server_process("--capture", str(device)) as (url, _):
        client, seen = Client(url), []
        with client.viewer() as viewer:
            for score in (message for message in viewer if isinstance(message, Score)):
                seen.append(score)
                if score.frame > 30 and {"live", "no_signal"} <= {s.state for s in seen}:
                    break
        status = wait_until(lambda: client.status().video)
    assert any(score.hc.positive for score in seen)
    assert (status.screen, status.claimed[:16]) == ((800, 600), "800x600 at 30 Hz")
    assert status.rate_hz < 20
