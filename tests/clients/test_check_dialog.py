"""The room's check on the page, in real Chromium."""

import threading
from contextlib import contextmanager
from itertools import chain, repeat

import pytest
from playwright.sync_api import expect

from sonoskill import Client, Frame
from sonoskill_models.simulation.distortion import stretch_screen
from sonoskill_models.simulation.screens import draw_ruler
from support import create_video, get_phantom, render_section, run_test_server

pytestmark = pytest.mark.slow

MM_PER_PX, STRETCH = get_phantom(width=800).geometry.mm_per_px, 1.125


@contextmanager
def stream_frozen_head(url):
    images = [
        stretch_screen(draw_ruler(frame.pixels, MM_PER_PX, lettering=False), STRETCH)
        for frame in create_video((render_section(width=800), 8))
    ]
    stop_event = threading.Event()

    def send_frames():
        with Client(url).source() as source:
            for number, pixels in enumerate(chain(images, repeat(images[-1]))):
                source.score(Frame(number, number / 30, pixels))
                if stop_event.wait(0.03):
                    return

    thread = threading.Thread(target=send_frames)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def submit_caliper(page, distance_mm):
    page.get_by_role("button", name="Use a caliper").click()
    for name, x in (("First end", 60), ("Second end", 60 + distance_mm / MM_PER_PX * STRETCH)):
        handle = page.get_by_role("button", name=name)
        handle.hover()
        target = handle.evaluate(
            "(e, x) => new DOMPoint(x, 300).matrixTransform(e.getScreenCTM()).toJSON()", x
        )
        page.mouse.down()
        page.mouse.move(target["x"], target["y"])
        page.mouse.up()
    page.get_by_label("The scanner's distance").fill(str(distance_mm))
    page.get_by_role("button", name="Check", exact=True).click()


def test_check_dialog_rejects_a_wrong_hc_and_corrects_a_stretch_by_calipers(page):
    with run_test_server() as server, stream_frozen_head(server.url):
        page.goto(f"{server.url}/?room=default")
        expect(page.locator("#live .frozen")).to_be_visible()
        expect(page.locator("#scale")).to_have_text("Millimetres wait for the check in Set-up")
        page.get_by_role("button", name="Set-up").click()
        page.keyboard.type("120\n")
        expect(page.locator("#set-up-dialog [role=alert]")).to_contain_text("from the measured")
        submit_caliper(page, 90)
        expect(page.locator("#check-result")).to_contain_text("Nothing has changed yet")
        submit_caliper(page, 60)
        expect(page.locator("#check-state")).to_contain_text("On, by the room's check. A stretch")
        expect(page.locator("#scale")).to_be_hidden()
        assert Client(server.url).status().calibration.stretch == pytest.approx(STRETCH, 0.01)
