import json
from datetime import UTC, datetime

import numpy as np
import pytest

from edgeasd.errors import EdgeasdError
from edgeasd.events.windows import WindowEvent
from edgeasd.monitor.incidents import Incidents
from edgeasd.state.evidence import read_evidence
from edgeasd.state.folder import StateFolder, find_state_folders
from edgeasd.state.history import History, HistoryWriter

START = datetime(2026, 1, 31, 22, tzinfo=UTC).timestamp()
HOUR = 3_600


def write(folder, times, scores):
    writer = HistoryWriter(folder)
    for at_s, score in zip(times, scores, strict=True):
        label = datetime.fromtimestamp(at_s, UTC).isoformat()
        fields = {"score": score, "threshold": 1, "anomalous": score > 1, "level_dbfs": -30, "duration_s": 10}
        writer.add_window(WindowEvent.model_construct(time=label, **fields), 10)
    writer.flush()


@pytest.fixture
def folder(tmp_path):
    return StateFolder(tmp_path)


@pytest.mark.parametrize(("buckets", "evicted"), [(4, False), (48, False), (48, True), (240, False)])
def test_a_series_equals_the_windows_summed_by_hand(folder, buckets, evicted):
    """Across midnight and the month's end, with an hour missing."""
    times = np.array([t for t in np.arange(START, START + 4 * HOUR, 10) if not 0 <= t - START - HOUR < HOUR])
    scores = np.random.default_rng(0).normal(0.5, 0.4, len(times))
    write(folder, times, scores)
    if evicted:
        (folder.history / "2026-01-31.windows").unlink()
    width_s = 4 * HOUR / buckets
    for index, row in enumerate(History(folder).series(START, START + 4 * HOUR, buckets)):
        inside = scores[(times - START) // width_s == index]
        assert (row["time"], row["count"]) == (START + index * width_s, len(inside))
        if len(inside):
            expected = (inside.min(), inside.mean(), inside.max(), (inside > 1).sum(), 10 * len(inside))
            assert row[["low", "score", "high", "over", "heard_s"]].item() == pytest.approx(
                expected, abs=1e-5
            )
        else:
            assert np.isnan(row["score"])


def test_a_write_cut_short_spoils_nothing_else(folder):
    alerts = Incidents("pump")
    write(folder, [START], [0.25])
    HistoryWriter(folder).add_alert(*alerts.microphone("gone"))
    for path in folder.history.iterdir():
        path.write_bytes(path.read_bytes() + b'\n{"id": "\0\0')
    assert [len(rows) for rows in History(folder).windows(START, START + 60)] == [1, 0]
    write(folder, [START + 10], [0.5])
    HistoryWriter(folder).add_alert(*alerts.microphone(None))
    assert next(History(folder).windows(START, START + 60))["score"].tolist() == [0.25, 0.5]
    assert History(folder).incidents()[0].cleared


def test_incidents_carry_their_marks_newest_first(folder):
    alerts, writer = Incidents("pump"), HistoryWriter(folder)
    events = [*alerts.microphone("a"), *alerts.microphone(None), *alerts.microphone("b")]
    for event in events:
        writer.add_alert(event)
    writer.mark(events[0].id, "acknowledged")
    newest, oldest = History(folder).incidents()
    assert (newest.raised, newest.cleared, newest.acknowledged) == (events[2], None, False)
    assert (oldest.raised, oldest.cleared, oldest.acknowledged) == (events[0], events[1], True)
    assert History(folder).incident(events[0].id) == oldest
    assert History(folder).incidents(2**36) == [newest]


def test_a_newer_state_folder_is_refused(folder):
    folder.identity.write_text(json.dumps({"format": 2, "name": "pump"}))
    with pytest.raises(EdgeasdError, match="newer format"):
        History(folder)


def test_finding_state_folders(tmp_path):
    for name in ("a", "b", "stray"):
        (tmp_path / name).mkdir()
    for name in "ab":
        StateFolder(tmp_path / name).identity.write_text(json.dumps({"format": 1, "name": name.upper()}))
    assert [each.name() for each in find_state_folders(tmp_path, tmp_path / "a", tmp_path / "no")] == [
        "A",
        "B",
    ]


def test_no_id_leads_out_of_the_evidence_folder(folder):
    folder.evidence.mkdir()
    (folder.path / "evidence.json").write_text('{"recordings": true, "window_s": 1, "raised_at_s": 0}')
    (folder.path / "alert.flac").touch()
    assert read_evidence(folder, "..").alert is None
