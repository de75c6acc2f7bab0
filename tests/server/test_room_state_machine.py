"""Any sequence of actions on a real room keeps its patients apart and its scale right."""

import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import cv2
import httpx2
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fake_scanner import FakeScanner
from sonoskill import ScanRecord, Setup
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.phantom import Phantom
from support import add_speckle_noise, run_test_server, zoom_image

TASKS = ("hc", "ac")
"""Patients show in turn only a head or only an abdomen. Each has an operator so named."""
MM_PER_PX = 0.3
NATIVE_SIZE, STRETCHED_SIZE = (480, 360), (720, 432)

requires_freeze = precondition(lambda machine: machine.is_frozen)


class RoomMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.service_stack = ExitStack(), ExitStack()
        self.data_directory = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.seeds, self.zoom, self.size = count(), 1, NATIVE_SIZE
        self.scan_index = self.image_scan_index = 0
        self.cine, self.image, self.is_frozen = [], None, False
        self.discarded_starts = set()

    @property
    def task(self):
        return TASKS[self.scan_index % 2]

    @property
    def true_mm_per_px(self):
        return MM_PER_PX / self.zoom if self.size == NATIVE_SIZE else None

    def start_service(self):
        server = self.service_stack.enter_context(run_test_server(data=self.data_directory))
        self.url = server.url
        setup = Setup(mm_per_px=self.true_mm_per_px)
        self.scanner = self.service_stack.enter_context(FakeScanner(server, setup))

    def show_image(self, image, repeat_count=1):
        self.image = image
        pixels = cv2.resize(zoom_image(image, self.zoom), self.size)
        interval_s = 0.07 if repeat_count == 1 else 0.2
        for score in self.scanner.show_images([pixels] * repeat_count, interval_s):
            assert (score.state == "no_signal") == (self.image_scan_index != self.scan_index)
            assert score.scale is None or score.scale.mm_per_px == self.true_mm_per_px

    @initialize()
    def start_first_scan(self):
        self.start_service()
        self.scanner.client.new_scan(operator=self.task)
        self.scan_live()
        self.freeze()

    @rule()
    def scan_live(self):
        self.image_scan_index, self.is_frozen = self.scan_index, False
        # Each patient has her own fetus, because identical anatomy counts as the same patient.
        section = Phantom(self.task, self.scan_index, width=NATIVE_SIZE[0]).render_image(Plane())
        self.cine = [add_speckle_noise(section, next(self.seeds)) for _ in range(6)]
        for image in self.cine:
            self.show_image(image)

    @precondition(lambda machine: not machine.is_frozen)
    @rule()
    def freeze(self):
        self.is_frozen = True
        self.show_image(self.image, repeat_count=4)

    @requires_freeze
    @rule(index=st.integers(0, 5))
    def scroll_cine(self, index):
        self.show_image(self.cine[index % len(self.cine)])

    @requires_freeze
    @rule()
    def toggle_zoom(self):
        self.zoom = 1.2 if self.zoom == 1 else 1
        self.show_image(self.image)

    @requires_freeze
    @rule()
    def toggle_frame_size(self):
        self.size = STRETCHED_SIZE if self.size == NATIVE_SIZE else NATIVE_SIZE
        self.show_image(self.image)

    @rule(is_video_ended=st.booleans())
    def reconnect(self, is_video_ended):
        if is_video_ended:
            self.scanner.source.finish()
        self.scanner.reconnect()
        self.show_image(self.image)

    @rule()
    def end_scan(self):
        assert self.scanner.client.end_scan().scan.ended

    @rule()
    def start_scan(self):
        self.scan_index, self.discarded_starts = self.scan_index + 1, set()
        self.scanner.client.new_scan(operator=self.task)

    @rule()
    def discard_last_attempt(self):
        if attempts := self.scanner.client.record().attempts:
            url = f"{self.url}/v1/rooms/default/scan/attempts/{len(attempts) - 1}"
            httpx2.patch(url, json={"discarded": True}, trust_env=False).raise_for_status()
            self.discarded_starts.add(attempts[-1].start)

    @requires_freeze
    @rule()
    def restart_service(self):
        """A new process knows only the frame on screen, which its own unnamed scan shows."""
        self.service_stack.close()
        self.start_service()
        self.cine, self.image_scan_index = [self.image], self.scan_index
        self.show_image(self.image, repeat_count=4)
        self.start_scan()

    @invariant()
    def check_record(self):
        attempts = self.scanner.client.record().attempts
        assert {attempt.task for attempt in attempts} <= {self.task}
        assert {a.start for a in attempts if a.discarded} == self.discarded_starts

    def teardown(self):
        with self.stack:
            self.service_stack.close()
            for task in TASKS:
                for line in HistoryStore(self.data_directory).export_records(task):
                    assert {a.task for a in ScanRecord.model_validate_json(line).attempts} <= {task}


@pytest.mark.slow
def test_room_any_action_sequence_separates_patients_and_has_no_wrong_scale():
    options = {"phases": [Phase.generate], "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        RoomMachine, settings=settings(max_examples=12, stateful_step_count=30, **options)
    )
