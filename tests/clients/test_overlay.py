"""The live page in real Chromium."""

import re
import threading
from contextlib import contextmanager, suppress
from itertools import count, cycle
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from sonoskill import Client, ServiceError
from sonoskill.clips import Setup
from sonoskill.frames import Frame
from sonoskill.motion import Motion
from sonoskill_clients.replay import replay_frames
from sonoskill_models.simulation.exam import SimulatedExam, create_fetus
from sonoskill_models.simulation.probe import ProbeMotionStyle
from support import (
    add_custom_tasks,
    create_video,
    freeze_last_image,
    render_search,
    render_section,
    run_test_server,
)

pytestmark = pytest.mark.slow

ON, OFF = (
    [frame.pixels for frame in create_video((render_section("hc", mm), 20))] for mm in (0.0, -15.0)
)
HAS_PICTURE = """() => { const c = document.querySelector('#live .picture');
    return c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean) }"""
LAYOUT_FAULTS = """() => {
    const shown = [...document.querySelectorAll('#live *')].filter((e) => e.checkVisibility());
    const written = shown.filter((e) => [...e.childNodes].some((node) => node.data?.trim()));
    const boxes = shown.filter((e) => e.matches('header, footer, .screen, .task, .history'))
        .map((e) => e.getBoundingClientRect());
    const reaches = (a, b) => a.left < b.right && a.top < b.bottom;
    const meet = (a, b) => reaches(a, b) && reaches(b, a);
    return {
        small: written.some((e) => parseFloat(getComputedStyle(e).fontSize) < 12),
        overlapping: boxes.some((a) => boxes.some((b) => a !== b && meet(a, b))),
        clipped: shown.some((e) => e.matches('.task, .view') && e.scrollWidth > e.clientWidth + 1),
    } }"""


@contextmanager
def stream_in_background(server, images, setup=None, **client):
    """Replay the pictures over and over."""
    stop = threading.Event()

    def send_frames_until_stopped():
        frames = (Frame(n, n / 30, pixels) for n, pixels in zip(count(), cycle(images)))
        with (
            suppress(ServiceError),
            Client(server.url, **client).source(setup, simulated=True) as source,
        ):
            for _ in replay_frames(frames, Motion(), source, None):
                if stop.is_set():
                    return source.finish()
        return None

    thread = threading.Thread(target=send_frames_until_stopped)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def locate_in_head_panel(page, selector):
    return page.locator(f'#live [data-task="hc"] {selector}')


def locate_in_live_view(page, selector):
    return page.locator(f"#live {selector}")


def open_room(page, server, room):
    client = Client(server.url, room=room)
    with client.viewer() as messages:  # This creates the room, which the page only looks up.
        next(messages)
    page.goto(f"{server.url}/?room={room}")
    expect(page.locator("#link")).to_have_text(f"Connected to room {room}")
    return client


def send_scan(client, frames, **setup):
    with client.source(Setup(mm_per_px=0.2, **setup)) as source:
        for frame in frames:
            source.score(frame)
        return source.finish()


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).focus()
    page.keyboard.press("Enter")


def test_overlay_replay_shows_reason_flag_and_scores(page, server):
    open_room(page, server, "replay")
    expect(locate_in_live_view(page, ".veil")).to_have_text("Waiting for the scanner")
    with stream_in_background(server, OFF, room="replay"):
        expect(locate_in_head_panel(page, ".detail")).to_have_text("Too near the crown")
        expect(page.get_by_text("Simulated scan")).to_be_visible()
    with stream_in_background(server, ON, room="replay"):
        expect(locate_in_head_panel(page, ".verdict")).to_have_text("Measure")
        expect(locate_in_live_view(page, ".acc output")).to_have_text(re.compile(r"\d+%"))
        assert page.evaluate(HAS_PICTURE)
    expect(locate_in_head_panel(page, ".attempt")).to_contain_text("Plane reached")
    assert not re.search(r"\bpx\b|\bmm\b", page.inner_text("body"))


def test_overlay_keyboard_scan_handles_wrong_freeze(page, tmp_path):
    head_part, *others = create_fetus(21, 3, width=400)
    styles = [
        ProbeMotionStyle.MISS,
        ProbeMotionStyle.SEARCH,
        ProbeMotionStyle.SEARCH,
        ProbeMotionStyle.SEARCH,
    ]
    exam = SimulatedExam(
        [head_part, head_part, *others],
        np.random.default_rng(1),
        skill=0.9,
        styles=styles,
        duration_s=3,
        screen=(1024, 768),
    )
    room = {"calibration": {"screen": exam.screen, "checked": True}}
    with run_test_server(room, data=tmp_path) as server:
        client = open_room(page, server, "default")
        click_button(page, "New scan")
        page.keyboard.type("op-7")
        page.keyboard.press("Tab")
        page.keyboard.type("21w0d\n")
        expect(page.locator("#operator")).to_have_text("Operator op-7")
        with client.source(simulated=True) as source:
            for frame in exam.frames():
                source.score(frame)
                if frame.number == exam.segments[0].freeze_frame_index + 30:
                    expect(locate_in_live_view(page, ".chosen figcaption")).to_contain_text(
                        "not fit"
                    )
                    expect(locate_in_live_view(page, ".debrief")).to_have_text(
                        client.record().attempts[0].debrief
                    )
                if frame.number == exam.segments[1].freeze_frame_index + 30:
                    expect(locate_in_live_view(page, ".chosen figcaption")).to_contain_text(
                        "Your frame: fit"
                    )
                    expect(locate_in_live_view(page, ".best img")).to_be_visible()
            click_button(page, "End scan")
            sheet = page.frame_locator("#sheet iframe").locator("body")
            expect(sheet).to_contain_text("Scan summary")
        record = client.record()
        for task, attempt_index in record.best.items():
            attempt = record.attempts[attempt_index]
            size = f"{attempt.measurement.size_mm:.1f} mm"
            expect(locate_in_live_view(page, f'[data-task="{task}"] .attempt')).to_contain_text(
                f"score {attempt.score:.2f}"
            )
            expect(sheet).to_contain_text(size)
            assert record.biometry.ages_weeks[task].value == pytest.approx(21, abs=1)
        expect(sheet).to_contain_text(f"{record.biometry.weight_g.value:.0f} g")
        with page.expect_download() as saving:
            click_button(page, "Save")
        printed = page.context.new_page()
        printed.set_content(saving.value.path().read_text())
        assert len(re.findall(rb"/Type /Page\b", printed.pdf())) <= 2
        click_button(page, "Learning curve")
        expect(sheet).to_contain_text("1 scan with 4 attempts")


def test_overlay_results_persist_after_reload_review_and_worse_freeze(page, server):
    client = open_room(page, server, "kept")
    (good,) = send_scan(client, freeze_last_image(ON * 2))
    result = re.compile(f"mm, score {good.score:.2f}")
    expect(locate_in_head_panel(page, ".attempt")).to_have_text(result)
    send_scan(client, freeze_last_image(render_search(0.0, -13.0)))
    page.reload()
    click_button(page, "Review")
    click_button(page, "Back to live")
    expect(locate_in_head_panel(page, ".attempt")).to_have_text(result)
    expect(locate_in_head_panel(page, ".result img")).to_be_visible()


def test_overlay_discard_is_broadcast_and_feedback_is_local(page, server):
    other = page.context.new_page()
    send_scan(open_room(page, server, "two"), freeze_last_image(ON))
    open_room(other, server, "two")
    expect(locate_in_head_panel(other, ".result")).to_be_visible()
    locate_in_head_panel(page, ".discard").click()
    expect(locate_in_head_panel(other, ".result")).to_be_hidden()
    page.locator("#feedback").click()
    for window, shown in ((other, True), (page, False)):
        window.reload()
        expect(window.locator("#link")).to_contain_text("Connected")
        expect(locate_in_head_panel(window, ".verdict")).to_be_visible(visible=shown)


def test_overlay_custom_tasks_are_shown_to_late_viewer(page, bundle):
    with run_test_server(models=add_custom_tasks(bundle)) as server:
        send_scan(Client(server.url), create_video((render_section(), 20)))
        page.goto(server.url)
        expect(locate_in_live_view(page, ".task h2")).to_have_text(
            ["Head · HC", "Abdomen · AC", "Femur · FL", "Shin <b> · BONE", "SPINE"]
        )
        expect(locate_in_live_view(page, '[data-task="bone"] .attempt')).to_contain_text("43.3 mm")
        with stream_in_background(server, render_search(0.0, task="ac")):
            expect(locate_in_live_view(page, '[data-task="spine"] .verdict')).to_have_text(
                "Measure"
            )


def test_overlay_isolated_flag_does_not_switch_task(page, server):
    open_room(page, server, "vote")
    states = ["absent"] * 10 + ["adjust"] * 3 + ["good"] + ["adjust"] * 3 + ["good"]
    vote = """async (states) => {
        const calm = new (await import("./overlay/calm.js")).Calm(10, "absent");
        return states.map((state) => calm.push(state)) }"""
    assert page.evaluate(vote, states) == ["absent"] * 17 + ["adjust"]


def test_overlay_restart_while_recording_and_idle_timeout_show_notices(page, tmp_path):
    with run_test_server(recordings=tmp_path) as server:
        open_room(page, server, "default").new_scan(record=True)
        expect(page.locator("#recording")).to_be_visible()
    expect(locate_in_live_view(page, ".veil")).to_contain_text("Connection lost")
    expect(locate_in_head_panel(page, ".verdict")).to_have_text("No data")
    with run_test_server(port=urlsplit(server.url).port, idle_minutes=0.02) as server:
        expect(page.locator("#notice")).to_contain_text(
            re.compile("restarted.*Recording has stopped")
        )
        Client(server.url).new_scan(operator="op-1")
        expect(page.locator("#notice")).to_contain_text("without a live picture")


def test_overlay_new_scan_clears_previous_patient(page, server):
    send_scan(open_room(page, server, "next"), freeze_last_image(ON))
    expect(locate_in_head_panel(page, ".attempt")).to_contain_text("mm")
    click_button(page, "New scan")
    page.keyboard.type("<b>op-7</b>\n")
    expect(page.locator("#operator")).to_have_text("Operator <b>op-7</b>")
    expect(locate_in_head_panel(page, ".result")).to_be_hidden()
    assert not page.evaluate(HAS_PICTURE)


def test_overlay_wrong_token_is_reported_and_plus_sign_is_accepted(page):
    with run_test_server(token="long+enough%") as server:
        page.goto(server.url)
        for wrong in ("not-the-token", "long–enough"):
            page.get_by_label("This service needs its token").fill(wrong)
            click_button(page, "Connect")
            expect(page.locator("#token-dialog [role=alert]")).to_have_text("Wrong token")
        page.get_by_label("This service needs its token").fill("long+enough%")
        click_button(page, "Connect")
        expect(page.locator("#link")).to_have_text("Connected to room default")
        other = page.context.new_page()
        other.goto(f"{server.url}/#token=long+enough%")
        expect(other.locator("#link")).to_have_text("Connected to room default")


def test_overlay_missing_or_unknown_room_lists_rooms(page):
    with run_test_server({"osc_port": None}, rooms={"one": {}, "two": {}}) as server:
        for address in ("/", "/?room=One"):
            page.goto(server.url + address)
            expect(page.locator("#rooms a")).to_have_text(["one", "two"])
        page.get_by_role("link", name="two").click()
        expect(page.locator("#link")).to_have_text("Connected to room two")


def test_overlay_setup_shows_measured_rate_and_check_instructions(page, server):
    open_room(page, server, "set-up")
    with stream_in_background(server, ON, room="set-up"):
        click_button(page, "Set-up")
        expect(page.locator("#video-state")).to_have_text(re.compile(r"480x360, really \d+ Hz"))
        page.keyboard.type("175\n")
        expect(page.locator("#set-up-dialog [role=alert]")).to_contain_text("freeze the scanner")


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (820, 1180), (844, 390), (390, 844)])
def test_overlay_any_viewport_is_legible(page, server, width, height):
    page.set_viewport_size({"width": width, "height": height})
    send_scan(open_room(page, server, f"w{width}"), freeze_last_image(ON))
    expect(locate_in_head_panel(page, ".result")).to_be_visible()
    assert page.evaluate(LAYOUT_FAULTS) == {"small": False, "overlapping": False, "clipped": False}
