import csv
import io
import json
import re
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.audio.layout import layout_of
from edgeasd.audio.live.listening import measure
from edgeasd.events.health import LearningProgress, Trend
from edgeasd.lab.pump import pump
from edgeasd.model.summary import Faintest
from edgeasd.outputs.spreadsheet import as_text
from edgeasd.state.versions import Version
from edgeasd.web.machine.local import find_machines
from edgeasd.web.periods import PERIODS
from edgeasd.web.sighting import headline
from edgeasd.wording import moment
from tests.rig import program
from tests.web.parts import Site, alert, label, status, window

UNIT = Path(__file__).parents[2] / "systemd" / "edgeasd-dashboard.service"
LEARNING = {"heard_s": 900, "needed_s": 3_600, "share": 0.25, "states": [{"level_dbfs": -31, "share": 1}]}


def table(response):
    return list(csv.DictReader(io.StringIO(response.data.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("reported", "title"),
    [
        (status(), "Sounds normal"),
        (status([alert("microphone"), alert()], state="microphone_fault"), "Microphone fault"),
        (status([alert("stopped")]), "Stopped"),
        (status([alert("level"), alert()]), "Abnormal sound"),
        (status([alert()], state="muted"), "Abnormal sound"),
        (status(state="muted", ok=False), "Muted"),
        (status(state="offline", ok=False), "Not reporting"),
        (status(state="starting", ok=False), "Starting"),
        (
            status(state="learning", learning=LearningProgress(**LEARNING, too_quiet=True)),
            "Too quiet to learn",
        ),
        (status(age_s=120), "No verdict"),
        (status(ok=False), "No verdict"),
        (status().model_copy(update={"window": None}), "Listening"),
        (status(last=window(1.5)), "Unusual sound"),
        (status(last=window(5, anomalous=False, condition="stopped")), "Not running"),
        (status(last=window(condition="off")), "Not running"),
        (status(last=window(condition="noise")), "Noisy surroundings"),
        (status(last=window(condition="speed", speed=1.4)), "Unusual speed"),
        (status([alert("speed", severity="warning")], last=window(rpm=2_900)), "New speed"),
        (status([alert(severity="warning"), alert("stopped")]), "Stopped"),
        (status(last=window(condition="level")), "Unusual level"),
        (status(trend=Trend(score=0.6, hour_ago=0.4, day_ago=0, rising=True, message="Up.")), "Score rising"),
        (status(problems=["Alerts are waiting for the broker."]), "Needs attention"),
    ],
)
def test_only_a_fresh_normal_verdict_looks_healthy(client, fake, reported, title):
    fake.status = reported
    assert headline(reported).title == title
    for address in ("/", "/machines/pump"):
        page = client.get(address).text
        assert title in page and ("badge good" in page) == (title == "Sounds normal")


def test_a_machine_without_its_daemon_keeps_its_history_and_comes_first(client, site, fake):
    other = Site(site.path.parent / "zebra").create("zebra")
    other.add_scores(time.time() - 600, time.time())
    assert re.findall(r'id="machine-(\w+)"', client.get("/").text) == ["zebra", "pump"]
    page = client.get("/machines/zebra").text
    assert "Not reporting" in page and "line score" in page and "data-command" not in page


def test_the_overview_hides_neither_a_mute_nor_a_second_alert(client, fake):
    fake.status = status([alert(), alert("stopped", severity="warning")], state="muted", muted_s=600)
    page = client.get("/").text
    assert all(text in page for text in ("Abnormal sound", "Alarm", "Stopped", "Warning", "Muted until"))


def test_not_reporting_says_since_when_and_what_was_open(client, site):
    site.add_scores((last_s := time.time() // 1 - 3 * 86_400) - 600, last_s + 1)
    site.add_alert(alert("stopped", time=label(last_s - 60)))
    site.add_alert(alert("level", time=label(last_s - 300)), 60)
    page = client.get("/").text
    assert f"last reported on {moment(last_s)}" in page and "Stopped" in page and "Level" not in page


def test_an_open_overview_is_sent_only_the_cards_that_changed(client, fake):
    def poll(earlier):
        return client.get(f"/parts/machines?since={re.search('data-since=.([^ >]+).>', earlier)[1]}").text

    first = client.get("/").text
    second = poll(first)
    fake.status = status([alert()])
    assert "Abnormal sound" in poll(second) and "Abnormal sound" in poll(first)
    assert "data-kept" in poll(poll(first))
    assert "data-kept" not in client.get("/parts/machines?since=other-99").text


def test_an_alert_links_to_the_one_that_it_follows_and_shows_a_running_relearn(client, site, fake):
    first = site.add_alert(alert(severity="warning"))
    learning = LearningProgress(**LEARNING, too_quiet=False)
    fake.status = status(
        state="relearning", learning=learning, offers={"cancel-relearn": f"For {first[:8]}."}
    )
    page = client.get(f"/machines/pump/alerts/{site.add_alert(alert(follows=first))}").text
    assert f'/alerts/{first}">the warning of' in page and "Relearning" in page
    assert "Cancel relearning" in page and "For the alert of " in page


def test_a_machine_is_also_found_by_its_name(client, site):
    site.identity.write_text(json.dumps({"format": 1, "name": "pump 1-é"}))
    assert client.get("/machines/pump%201-%C3%A9").status_code == 200


def test_the_trend_says_how_fast_the_score_rises(client, fake):
    trend = Trend(
        score=0.5, hour_ago=0.5, day_ago=0.4, week_ago=0.11, per_day=0.06, rising=True, message="Up."
    )
    fake.status = status(trend=trend)
    assert all(text in client.get("/machines/pump").text for text in ("A week ago", "0.11", "0.06 a day"))


def test_the_live_view_shows_each_channel_and_does_not_blame_the_gain_for_zeros(client, fake):
    sound = np.stack([pump(3, 1), np.zeros(48_000, np.float32), pump(3, 2)])
    fake.heard = measure(sound, 16_000, 0, layout_of(0, None, 2)).model_copy(
        update={"suggestion": "Try this."}
    )
    page = client.get("/machines/pump/parts/listening").text
    assert all(
        text in page for text in ("Channel 2 <small>reference", "not used", 'class="fault"', "Try this.")
    )
    fake.heard = measure(sound[1:2], 16_000, 0, None)
    page = client.get("/machines/pump/parts/listening").text
    assert "No usable sound" in page and "gain up" not in page


def test_every_alert_can_be_reached_and_so_can_an_earlier_day(client, site):
    now_s = time.time()
    ids = {site.add_alert(alert(time=label(now_s - 3_000 + 30 * number)), 10) for number in range(75)}
    pages = "".join(client.get(f"/machines/pump?page={number}").text for number in range(1, 9))
    assert set(re.findall('id="alert-(\\w+)"', pages)) == ids
    old = site.add_alert(alert(time=label(old_s := now_s - 500 * 86_400)), 10)
    query = f"period=day&until={date.fromtimestamp(old_s)}"
    assert old in client.get(f"/machines/pump?{query}").text
    assert [row["id"] for row in table(client.get(f"/machines/pump/alerts.csv?{query}"))] == [old]
    for bad in ("soon", "0001-01-01", "9999-12-31"):
        assert client.get(f"/machines/pump?until={bad}").status_code == 404


def test_a_weeks_csv_covers_its_chart_when_the_quota_has_removed_windows(client, site):
    site.add_scores(time.time() - 3 * 86_400, time.time())
    whole = table(client.get("/machines/pump/scores.csv?period=week"))
    for path in sorted(site.history.glob("*.windows"))[:2]:
        path.unlink()
    rows = table(client.get("/machines/pump/scores.csv?period=week"))
    assert sum(int(row["windows"]) for row in rows) == len(whole) > len(rows)
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)


def test_the_footer_names_summer_time_too(client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        page = client.get("/").text
    time.tzset()
    assert "CET, or CEST in summer" in page


def test_learning_shows_its_progress_and_states(client, fake):
    fake.status = status(state="learning", ok=False, learning=LearningProgress(**LEARNING, too_quiet=False))
    page = client.get("/machines/pump").text
    assert "Finish now" not in page and "Roll back" not in page
    fake.status.offers["finish-learning"] = "It trains."
    page = client.get("/machines/pump").text
    assert all(
        text in page for text in ("15 min</b> of 1 h", "25%", "-31 dBFS", "Finish now", "Live spectrum")
    )


def test_folders_of_one_name_are_told_apart(tmp_path):
    roots = [Site(tmp_path / name / "state").create(name).path for name in ("a", "b")]
    assert [machine.name() for machine in find_machines(roots).values()] == ["a", "b"]


def test_a_newer_or_damaged_folder_is_named_and_spoils_no_other_page(client, site, fake):
    id = site.add_alert(alert(), sound=True)
    (site.evidence / id / "alert.flac").write_bytes(b"cut short")
    Site(site.path.parent / "new").create().identity.write_text(json.dumps({"format": 999, "name": "new"}))
    assert "upgrade edgeasd" in (page := client.get("/").text) and "Sounds normal" in page
    assert "upgrade edgeasd" in client.get("/machines/new").text
    assert "It sounds wrong." in client.get(f"/machines/pump/alerts/{id}").text


@pytest.mark.parametrize("period", PERIODS)
def test_each_period_marks_and_lists_its_alerts(client, site, period):
    length_s = PERIODS[period].length_s
    inside = site.add_alert(alert(time=label(time.time() - length_s / 2)), 60)
    outside = site.add_alert(alert(time=label(time.time() - length_s * 2)), 60)
    page = client.get(f"/machines/pump?period={period}").text
    assert page.count(f"/alerts/{inside}") == 2 and outside not in page


def test_the_alerts_clip_is_the_window_that_raised_it_and_can_be_sought_in(client, site):
    here = f"/machines/pump/alerts/{site.add_alert(alert(), sound=True)}"
    whole = client.get(f"{here}/window.wav")
    assert np.corrcoef(soundfile.read(io.BytesIO(whole.data))[0], pump(10, 2, 0.5))[0, 1] > 0.999
    assert soundfile.info(io.BytesIO(client.get(f"{here}/whole.wav").data)).duration == 20
    part = client.get(f"{here}/window.wav", headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.data) == (206, whole.data[100:200])
    with client.get(f"{here}/recording.flac") as original:
        assert original.data.startswith(b"fLaC")
        assert whole.headers["Cache-Control"] == original.headers["Cache-Control"] == "no-store"


def test_an_alert_shows_the_bands_time_and_shares_that_it_names(client, site):
    band = {"low_hz": 2_800, "high_hz": 3_400, "change_db": 11.6}
    why = {"detectors": {"a": 0.75, "b": 0.25}, "bands": [band], "knock_hz": None, "start_s": 2, "end_s": 5}
    page = client.get(f"/machines/pump/alerts/{site.add_alert(alert(explanation=why), sound=True)}").text
    assert all(text in page for text in ("+12 dB from 2.8 kHz to 3.4 kHz", "75%", "25%"))
    assert page.count('moment" x="20.0%" width="30.0%"') == 2


def test_an_alert_names_the_damaged_part_and_multiples_of_the_shaft_rate(client, site):
    bearing = {"part": "outer-race", "bearing": "6205", "rate_hz": 107.4, "order": 3.58, "strength_db": 21}
    why = {"detectors": {}, "bands": [], "knock_hz": 107.4, "start_s": 0, "end_s": 10}
    why |= {"bearing": bearing, "tone_hz": 1_200, "tone_order": 40}
    page = client.get(f"/machines/pump/alerts/{site.add_alert(alert(explanation=why))}").text
    assert all(text in page for text in ("Outer race", "bearing 6205", "3.58 times the shaft", "40.00 times"))


def test_the_faintest_faults_are_shown_or_said_to_be_unmeasured(client, fake):
    versions = [Version(number=1, reason="Learned.", model_id="a", origin="a")]
    fake.status = status(model_version=1).model_copy(update={"versions": versions})
    assert "not measured" in client.get("/machines/pump").text
    fake.status.faintest["tone"] = Faintest(warning_db=-31, alarm_db=None)
    assert all(text in client.get("/machines/pump").text for text in ("-31 dB", "Not caught", "In use"))


def test_an_alert_says_when_its_sound_lies_above_the_recording(client, site):
    band = {"low_hz": 11_000, "high_hz": 15_000, "change_db": 9}
    why = {"detectors": {}, "bands": [band], "knock_hz": None, "start_s": 0, "end_s": 10}
    here = f"/machines/pump/alerts/{(id := site.add_alert(alert(explanation=why), sound=True))}"
    assert "+9 dB from 11 kHz to 15 kHz cannot be seen or heard here" in client.get(here).text
    soundfile.write(site.evidence / id / "alert.flac", pump(12, rate_hz=48_000), 48_000)
    assert "<b>+9 dB from 11 kHz to 15 kHz</b>" in client.get(here).text
    normal = soundfile.info(io.BytesIO(client.get(f"{here}/normal.wav").data))
    assert (normal.samplerate, normal.duration) == (48_000, 10)


def test_an_alert_without_sound_says_why(client, site):
    here = f"/machines/pump/alerts/{site.add_alert(alert())}"
    assert "No sound is kept" in client.get(here).text
    assert client.get(f"{here}/window.wav").status_code == 404


def test_commands_reach_the_daemon_and_refusals_are_explained(client, fake):
    def send(**form):
        return client.post("/machines/pump/commands", data=form, headers={"Origin": "http://localhost"})

    assert send(command="mute", duration_s="900").json["message"].startswith("Muted until ")
    assert "duration_s" in send(command="mute", duration_s="-1").json["message"]
    assert send(command="mute", duration_s="soon").status_code == 409
    assert send(command="status").status_code == 409
    assert fake.commands == [{"command": "mute", "duration_s": 900}]


def test_history_exports_as_csv_with_names_as_text(client, site):
    site.identity.write_text(json.dumps({"format": 1, "name": "=1+1,é"}))
    site.add_scores(time.time() - 1_800, time.time() - 600)
    id = site.add_alert(alert(message="@SUM(A1)", score=-2.5, time=label(time.time() - 900)), 60)
    rows = table(client.get("/machines/pump/scores.csv"))
    assert len(rows) in (120, 121) and rows[0]["machine"] == "'=1+1,é" and rows[0]["level_dbfs"] == "-26.0"
    coarse = table(client.get("/machines/pump/scores.csv?period=year"))
    assert len(coarse) <= 3 and sum(int(row["windows"]) for row in coarse) == len(rows)
    [row] = table(client.get("/machines/pump/alerts.csv"))
    assert (row["id"], row["message"], row["score"]) == (id, "'@SUM(A1)", "-2.5")


@given(st.text('=+-@;"\t\r\n a1'))
def test_no_cell_starts_a_formula_even_when_split_at_semicolons(text):
    for cell in re.split(r"[;\t\r\n]", as_text(text)):
        assert not cell.lstrip(' "').startswith(("=", "+", "-", "@"))


def test_the_dashboard_loads_none_of_the_daemons_heavy_libraries():
    code = "import sys, edgeasd.web.server; print({'numba', 'onnxruntime', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/edgeasd/venv/bin/edgeasd", sys.executable))
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        done = subprocess.run([program("systemd-analyze"), *check, unit], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
