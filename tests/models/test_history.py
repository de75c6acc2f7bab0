import json
import math
import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest

from local_services import run_server_process
from sonoskill import Client
from sonoskill.errors import InputError
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_models.assessment.learning_curve import (
    CompetenceCriteria,
    compute_curves,
    compute_cusum,
)
from support import freeze_last_image, render_search, run_cli, score_frames, wait_until

POOR_CHOICE_FRAMES = freeze_last_image(render_search(0.0, -13.0))


@pytest.fixture
def history(tmp_path, models):
    attempts, store = score_frames(models, POOR_CHOICE_FRAMES)[1], HistoryStore(tmp_path)
    operators = [("<b>Ann", False), ("<b>Ann", False), ("<b>Ann", True), ("Bo-secret", False)]
    store.save_records(
        {
            str(number): ScanRecord(operator=name, simulated=simulated, attempts=attempts)
            for number, (name, simulated) in enumerate(operators)
        }
    )
    return store


@pytest.mark.slow
def test_history_scan_with_operator_survives_kill(tmp_path):
    with run_server_process("--data", str(tmp_path)) as (url, process):
        client, history = Client(url), HistoryStore(tmp_path)
        for operator in (None, "op-1"):
            client.new_scan(operator=operator, subject="MRN-4471")
            with client.source() as source:
                for frame in POOR_CHOICE_FRAMES[::-1] if operator is None else POOR_CHOICE_FRAMES:
                    source.score(frame)
        wait_until(history.list_operators)
        process.kill()
    assert [(one.code, one.scan_count) for one in history.list_operators()] == [("op-1", 1)]
    (record,) = map(ScanRecord.model_validate_json, history.export_records("op-1"))
    assert record.attempts[0].fault == "poor_choice"
    assert b"MRN" not in history.path.read_bytes()
    assert stat.S_IMODE(history.path.stat().st_mode) == 0o600


@pytest.mark.slow
def test_report_has_one_operator_and_no_simulated_scans(history):
    options = ("<b>Ann", "--data", history.path.parent)
    page = run_cli("history", "report", *options).stdout
    assert "2 scans with 2 attempts" in page
    assert "off the plane</strong> in 2 of the last 2" in page
    assert "validated on real operators" in page
    assert ("<b>" in page, "Bo-secret" in page, page.count("data:image/png")) == (False, False, 2)
    assert "1 scan with" in run_cli("history", "report", *options, "--simulated").stdout


@pytest.mark.slow
def test_history_operator_is_exported_and_deleted(history):
    options = ("Bo-secret", "--data", history.path.parent)
    assert json.loads(run_cli("history", "export", *options).stdout)["operator"] == "Bo-secret"
    assert "Deleted 0" in run_cli("history", "delete", *options, input="n\n").stdout
    assert "Deleted 1" in run_cli("history", "delete", *options, "--yes").stdout
    assert b"Bo-secret" not in history.path.read_bytes()
    assert run_cli("history", "list", *options[1:]).stdout.count("Ann") == 2


def test_history_newer_or_damaged_file_is_rejected_and_unchanged(history):
    with closing(sqlite3.connect(history.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer sonoskill"):
        history.list_operators()
    history.path.write_bytes(b"junk" * 99)
    with pytest.raises(InputError, match="cannot be used"):
        history.list_operators()
    assert history.path.read_bytes() == b"junk" * 99


def test_cusum_matches_recursion():
    passed, expected = np.random.default_rng(0).random(200) < np.linspace(0.2, 1, 200), [0]
    for one in passed:
        expected.append(max(expected[-1] + math.log(0.9 / 0.7 if one else 0.1 / 0.3), 0))
    assert compute_cusum(passed, CompetenceCriteria()) == pytest.approx(expected[1:])


def test_curve_pass_mark_decides_competence():
    rows = [(scan, "hc", 0.2 if scan < 5 else 0.6, None) for scan in range(20)]
    assert compute_curves(rows, CompetenceCriteria())["hc"].competent_after == 15
    assert compute_curves(rows, CompetenceCriteria(score=0.7))["hc"].competent_after is None


def test_curve_bundle_change_is_marked_and_has_separate_cusum(tmp_path, models):
    (attempt,) = score_frames(models, POOR_CHOICE_FRAMES)[1]
    passed_attempt, store = attempt.model_copy(update={"score": 0.9}), HistoryStore(tmp_path)
    store.save_records(
        {
            str(index): ScanRecord(operator="op", bundle=bundle, attempts=[passed_attempt])
            for index, bundle in enumerate(["old"] * 6 + ["new"] * 6)
        }
    )
    attempts = store.load_attempts("op", simulated=False)
    curve = compute_curves(attempts.rows, CompetenceCriteria(), attempts.bundles)["hc"]
    assert (curve.bundle_changes, curve.competent_after) == ([(7, 7, "new")], None)
    assert curve.cusum[6:].tolist() == curve.cusum[:6].tolist()
