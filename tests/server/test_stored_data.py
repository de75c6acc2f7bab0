"""What the service stores survives faults, stays deleted, and belongs to one service."""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from pydicom import Dataset
from pydicom.uid import UltrasoundImageStorage

from fake_scanner import FakeScanner
from local_services import SONOSKILL, run_server_process
from sonoskill import Client, InputError, ScanRecord
from sonoskill.files import get_data_directory
from sonoskill.pseudonyms import KEY_FILE, ensure_pseudonym_key, pseudonym
from sonoskill_models.assessment import history
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_server.uploads.scratch import create_scratch_directory
from support import render_search, render_section, run_cli, run_test_server, wait_until, write_video

IMAGES = render_search(0.0, frames=12)


def run_scan(scanner, operator):
    scanner.client.new_scan(operator=operator, subject="MRN-4471")
    scanner.show_images(IMAGES)
    scanner.freeze_image(IMAGES[-1])


def get_health(server):
    return httpx2.get(f"{server.url}/healthz", trust_env=False)


@pytest.fixture
def unwritable_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))


@pytest.mark.slow
def test_history_export_with_blocked_reader_does_not_block_writer(tmp_path):
    store = HistoryStore(tmp_path)
    store.save_records({str(index): ScanRecord(operator="op") for index in range(3000)})
    command = [*SONOSKILL, "history", "export", "op", "--data", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        export.stdout.readline()
        store.save_records({"new": ScanRecord(operator="op")})
        assert export.poll() is None
    assert len(store.export_records("op")) == 3001


def test_history_unusable_warns_until_recovery_and_loses_no_scan(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_BUSY_TIMEOUT_S", 0.01)
    store = HistoryStore(tmp_path)
    with run_test_server(data=tmp_path) as server, FakeScanner(server) as scanner:
        wait_until(lambda: store.path.exists() and get_health(server).is_success)
        with closing(sqlite3.connect(store.path)) as database:
            database.execute("BEGIN EXCLUSIVE")
            run_scan(scanner, "op")
            scanner.client.new_scan()
            assert "history" in wait_until(lambda: scanner.client.status().scan.problem)
            response = get_health(server)
            assert (response.status_code, response.json()["status"]) == (503, "degraded")
            assert "history" in response.json()["problems"][0]
        wait_until(lambda: not scanner.client.status().scan.problem)
        assert get_health(server).json()["problems"] == []
    (line,) = store.export_records("op")
    assert len(ScanRecord.model_validate_json(line).attempts) == 1


def test_history_deleted_operator_is_not_written_again(tmp_path):
    store = HistoryStore(tmp_path)
    with run_test_server(data=tmp_path) as server, FakeScanner(server) as scanner:
        run_scan(scanner, "op-secret")
        scanner.client.end_scan()
        wait_until(lambda: store.delete_operator("op-secret"))
        url = f"{server.url}/v1/rooms/default/scan/attempts/0"
        httpx2.patch(url, json={"discarded": True}, trust_env=False).raise_for_status()
        scanner.client.new_scan()
    assert store.list_operators() == []
    assert b"op-secret" not in store.path.read_bytes()


def test_history_delete_among_interleaved_operators_leaves_no_value(tmp_path):
    store = HistoryStore(tmp_path)
    store.save_records({str(n): ScanRecord(operator=f"op-{n * 7 % 20:02d}") for n in range(2000)})
    for operator in (f"op-{number:02d}" for number in range(20)):
        assert store.delete_operator(operator) == 100
        assert operator.encode() not in store.path.read_bytes()


@pytest.mark.slow
def test_pseudonym_key_in_recordings_applies_to_room_and_upload(tmp_path):
    (recordings := tmp_path / "recordings").mkdir()
    (recordings / KEY_FILE).write_bytes(key := bytes(range(200, 232)))
    dataset = Dataset()
    dataset.SOPClassUID, dataset.PatientID = UltrasoundImageStorage, "MRN-4471"
    dataset.set_pixel_data(render_section(), "MONOCHROME2", 8)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    with run_test_server(recordings=recordings) as server:
        Client(server.url).new_scan(subject="MRN-4471")
        files = {"video": (tmp_path / "a.dcm").read_bytes()}
        upload = httpx2.post(f"{server.url}/v1/score", files=files, trust_env=False, timeout=120)
        subjects = {Client(server.url).record().subject, upload.json()["subject"]}
    assert subjects == {pseudonym("MRN-4471", key)}


@pytest.mark.usefixtures("unwritable_home")
def test_pseudonym_with_unwritable_home_is_stored_in_data_or_rejected(tmp_path):
    with run_test_server(data=tmp_path / "data") as server:
        Client(server.url).new_scan(subject="MRN-4471")
        key = (tmp_path / "data" / KEY_FILE).read_bytes()
        assert Client(server.url).record().subject == pseudonym("MRN-4471", key)
    with run_test_server(data=tmp_path / "file/data") as server:
        assert get_health(server).status_code == 503
        with pytest.raises(InputError, match="pseudonym key cannot be stored"):
            Client(server.url).new_scan(subject="MRN-4471")


@pytest.mark.usefixtures("unwritable_home")
def test_pseudonym_key_concurrent_creation_gives_one_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        for index in range(5):
            assert len(set(pool.map(ensure_pseudonym_key, [tmp_path / str(index)] * 8))) == 1


@pytest.mark.slow
def test_serve_data_directory_in_use_is_rejected(tmp_path):
    with run_test_server(data=tmp_path):
        process = run_cli("serve", "--port", 0, "--osc-port", 0, "--data", tmp_path, status=1)
    assert "another service is using the data directory" in process.stderr


@pytest.mark.slow
def test_upload_service_killed_leaves_no_file(tmp_path, monkeypatch):
    video_path = write_video(
        tmp_path / "a.mp4", [render_section(width=160)] * 3000, "mpeg4", "yuv420p"
    )
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    with run_server_process("--data", str(tmp_path)) as (url, process):
        options = {"files": {"video": video_path.read_bytes()}, "trust_env": False, "timeout": 120}
        with httpx2.stream("POST", f"{url}/v1/score?stream=true", **options):
            assert any(temporary_directory.glob("sonoskill-upload-*/clip/0"))
            process.kill()
        wait_until(lambda: not any(temporary_directory.glob("sonoskill-*")), timeout_s=60)


def test_scratch_directory_of_dead_process_is_removed_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = (
        "import os; from sonoskill_server.uploads.scratch import create_scratch_directory\n"
        "with create_scratch_directory(): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert len(list(tmp_path.glob("sonoskill-upload-*"))) == 1
    with create_scratch_directory() as live_directory, run_test_server():
        assert list(tmp_path.glob("sonoskill-upload-*")) == [live_directory]


@pytest.mark.slow
def test_serve_log_has_timestamped_scan_events_and_no_identifier(capfd):
    with run_server_process() as (url, _):
        scan_id = Client(url).new_scan(operator="op-secret", subject="MRN-4471").scan.id
        subject = Client(url).end_scan() and Client(url).record().subject
    log = capfd.readouterr().err
    for event in ("started", "ended"):
        line = rf"^\d{{4}}-\d\d-\d\dT[\d:+-]+ INFO room default: scan {scan_id} {event}"
        assert re.search(line, log, re.MULTILINE)
    assert not re.search(f"op-secret|MRN-4471|{subject}", log)


def test_container_data_directory_is_a_named_volume(monkeypatch):
    root = Path(__file__).parents[2]
    dockerfile = (root / "Dockerfile").read_text()
    monkeypatch.setenv("XDG_DATA_HOME", re.search(r"ENV XDG_DATA_HOME=(\S+)", dockerfile)[1])
    assert f"\nVOLUME {get_data_directory()}\n" in dockerfile
    assert f"- data:{get_data_directory()}\n" in (root / "docker/compose.yaml").read_text()
