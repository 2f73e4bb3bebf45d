import csv
import io
import json
import os
import threading

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import edgeasd
from edgeasd.audio.live.capture import Capture
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Block
from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.events.verdicts import FileVerdict
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.replay import Replay, unit_framing
from edgeasd.service.config import Config
from edgeasd.service.station.collector import Collector
from edgeasd.service.station.microphone import Microphone
from edgeasd.service.station.station import Station
from edgeasd.service.station.triggers import Trigger, Triggers
from edgeasd.service.station.unit_test import UnitTest
from edgeasd.state.folder import StateFolder
from edgeasd.state.unit_log import read_results
from tests.rig import until
from tests.units import UNIT_S, StationProcess, good, humming, knocking, line_model


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def outcomes(results):
    return [(each.serial, each.verdict, each.condition) for each in results]


def test_a_verdict_is_that_of_check_on_the_sound_after_the_trigger(start):
    line = start()
    line.feed.play(knocking(9))
    until(lambda: line.station.microphone.capture.position == len(knocking(9)))
    sounds = {"A1": good(100), "=cmd|../../x\x1b": knocking(0), "A3": 3 * good(101)}
    results = [line.test(serial, sound) for serial, sound in sounds.items()]
    assert [each.verdict for each in results] == ["pass", "fail", "fail"]
    for result, checked in zip(results, line_model().check(sounds, 16_000), strict=True):
        assert result.model_dump(include={*FileVerdict.model_fields}) == checked.model_dump()
    assert list(read_results(StateFolder(line.path))) == results
    assert [(each.test, each.model_version) for each in results] == [(1, 1), (2, 1), (3, 1)]

    assert [each.clip for each in results[:2]] == [None, "evidence/000000002-_cmd_x_.flac"]
    assert line_model().check(line.path / results[1].clip)[0].score == pytest.approx(results[1].score, 1e-3)
    assert [row["serial"] for row in edgeasd.history(line.path, "units")] == list(sounds)
    rows = csv.DictReader(io.StringIO(run("units", "--state-dir", line.path, "--csv").stdout))
    assert [row["serial"] for row in rows] == ["A1", "'=cmd|../../x?", "A3"]
    shown = run("units", "--state-dir", line.path)
    assert "\x1b" not in shown.stdout and "33.3% passed at the first test" in shown.stderr


@pytest.mark.parametrize("second", ["A1", "B2"])
def test_a_trigger_during_a_test_lets_neither_unit_pass(start, second):
    line = start()
    line.scan("A1")
    line.feed.play(good(100)[:8000])
    line.scan(second)
    line.scan("C3")
    until(lambda: len(line.results) == 2)
    line.play(good(100)[8000:])
    assert outcomes(line.results) == [(serial, "unusable", "busy") for serial in (second, "C3", "A1")]
    assert line.test("A1", good(100)).verdict == "pass"


def test_a_dead_microphone_never_passes_and_raises_one_alert(start, feed):
    line, unit = start(audio=feed.audio | {"timeout_s": 1}), good(100)
    line.scan("silent")
    line.play(unit[:0])
    assert "no sound arrives" in line.results[0].reason
    line.end()
    line, unit = start(), good(100)
    for sound in (0 * unit, np.r_[unit[:24_000], 0 * unit[:8000]], np.tile(unit[:8000], 4), np.nan * unit):
        assert outcomes([line.test("dead", sound)]) == [("dead", "unusable", "microphone")]
    assert line.test("hiss", np.random.default_rng(0).normal(0, 3e-5, len(unit))).verdict != "pass"
    assert line.test("well", unit).verdict == "pass"
    # The alert of the first station outlives its restart.
    assert [(each.kind, each.status) for each in line.alerts] == [("microphone", "cleared")]


def a_test(position=0):
    player = Replay(model := line_model()._model, AlertSettings(), "", unit_framing(model))
    return UnitTest(Trigger("A1", False, position, 0.0), player, UNIT_S, keep_clip=False)


def test_lost_sound_spoils_a_test():
    test, unit = a_test(), good(100)[:, None]
    test.add(Block(unit[:16_000], 16_000, 0))
    test.add(Block(unit[16_000:], 16_000, 16_001))
    assert test.ended and (test.verdict().verdict, test.verdict().condition) == ("unusable", "microphone")


def test_a_card_that_has_stalled_or_repeats_its_buffer_is_found_out():
    microphone, buffer = Microphone(AudioSettings()), good(100)[:24_000, None]
    microphone.begin(stalled := a_test(), Trigger("A1", False, 5, silent_s=3.0))
    assert stalled.ended and "no sound arrives" in stalled.verdict().reason
    microphone.begin(test := a_test(position=48_000), Trigger("A1", False, 48_000, silent_s=0.01))
    for turn in range(4):
        assert not test.ended
        microphone.capture.ring.put(Block(buffer, 16_000, turn * len(buffer)))
        microphone.record(test, microphone.next_block(0))
    assert test.ended and "the driver is stuck" in test.verdict().reason


def test_units_are_collected_whole_and_never_overwritten(tmp_path, feed, caplog):
    (read, write), folder = os.pipe(), tmp_path / "good"
    collector = Collector(folder, UNIT_S, AudioSettings(**feed.audio), read)
    (thread := threading.Thread(target=collector.run)).start()
    units = [("../A1", good(1)), ("dead", 0 * good(1)), ("../A1", good(2))]
    with caplog.at_level("INFO"):
        for count, (serial, sound) in enumerate(units, 1):
            collector.triggers.put(serial.encode())
            feed.play(sound)
            until(lambda count=count: caplog.text.count("saved") == count)
    os.close(write)
    thread.join()
    collector.close()
    os.close(read)
    assert "dead: not saved. It could not be recorded: the signal is all zeros" in caplog.text
    assert sorted(path.name for path in folder.iterdir()) == ["_A1.2.flac", "_A1.flac"]
    assert soundfile.read(folder / "_A1.flac")[0] == pytest.approx(good(1), abs=1e-6)


def test_a_scanners_lines_are_read_whatever_ends_them():
    triggers, (read, write) = Triggers(Capture(AudioSettings())), os.pipe()
    triggers.read_lines(read)
    os.write(write, b"A1\r\n\n  B2 \r" + b"x" * 20_000 + b"\n\xff\x1d01\nlast")
    os.close(write)
    until(lambda: triggers.input_ended)
    os.close(read)
    found = [(each.serial[:4], each.too_long) for each in triggers.take()]
    assert found == [("A1", False), ("B2", False), ("xxxx", True), ("\ufffd\x1d01", False), ("last", False)]


def test_a_pass_that_cannot_be_logged_is_not_given(start):
    line = start()
    line.test("A1", good(100))
    log = line.path / "units/000000001.jsonl"
    log.rename(line.path / "kept")
    log.symlink_to("/dev/full")
    assert outcomes([line.test("A2", good(101))]) == [("A2", "unusable", "log")]
    assert "No space left" in line.station.status().problems[0]
    (line.path / "kept").replace(log)
    with log.open("ab") as file:
        file.write(b'{"cut short by a power failure')
    line.test("A2", good(101))
    assert outcomes(read_results(StateFolder(line.path))) == [(s, "pass", "normal") for s in ("A1", "A2")]


def test_clips_stay_within_the_quota_and_the_log_stays_whole(start):
    line = start(storage={"quota_mb": 1})
    results = [line.test(f"A{index}", knocking(0)) for index in range(25)]
    line.end()
    kept = [path for name in ("evidence", "recent") for path in (line.path / name).iterdir()]
    assert sum(path.stat().st_size for path in kept) < 1e6
    assert (line.path / results[-1].clip).exists() and not (line.path / results[0].clip).exists()
    assert len(edgeasd.history(line.path, "units")) == 25
    assert start(storage={"recordings": False}).test("B", knocking(0)).clip is None


def test_an_approved_batch_passes_until_it_is_rolled_back(start):
    line = start()
    batch = [line.test(f"B{seed}", humming(seed, 18)) for seed in range(100, 112)]
    line.test("known", knocking(0))
    line.test("overlooked", knocking(1))
    assert {each.verdict for each in batch} == {"fail"}
    where = ("--state-dir", line.path)
    for options, cause in {
        ("--last", 20): "only the last 14",
        ("--last", 6, "--except", "B1"): "B1 is not",
    }.items():
        with pytest.raises(EdgeasdError, match=cause):
            run("approve", *options, *where)
    said = run("approve", "--last", 14, "--except", "known", *where).stdout
    assert "Approved 12 units as good, from B100 to B111. Left out as unlike the rest: overlooked." in said
    later = [line.test("C", sound) for sound in (humming(120, 18), good(121), knocking(1))]
    assert [(each.verdict, each.model_version) for each in later] == [("pass", 2), ("pass", 2), ("fail", 2)]
    assert "Version 1 is in use" in run("rollback", *where).stdout
    assert line.test("C", humming(100, 18)).score == batch[0].score


def test_what_a_station_cannot_work_with_is_refused_at_once(start, model, tmp_path):
    (tmp_path / "daemon").mkdir()
    (tmp_path / "daemon/machine.json").touch()
    cases = {
        "another edgeasd is running": (start().path, model, 2),
        "belongs to a daemon": (tmp_path / "daemon", model, 2),
        "no model here": (tmp_path / "a", tmp_path / "none", 2),
        "at least the model's window": (tmp_path / "b", model, 1),
    }
    for cause, (state_dir, folder, seconds) in cases.items():
        with pytest.raises(EdgeasdError, match=cause):
            Station(Config(state_dir=state_dir, model=folder), seconds, scanner=None)
    with pytest.raises(EdgeasdError, match="at most 120"):
        run("station", "--model", model, "--seconds", 1e9)


def test_triggers_and_results_cross_a_broker_that_comes_and_goes(start, mosquitto):
    plc = mosquitto.subscribe()
    plc.publish("edgeasd/line/test", "stale", retain=True)
    line = start(mqtt={"url": mosquitto.url})
    until(lambda: plc.payloads("station") == [b"ready"])
    plc.publish("edgeasd/line/test", "M/#1")
    until(lambda: plc.payloads("station")[-1] == b"testing")
    assert json.loads(line.play(good(100)).model_dump_json()) == plc.wait("result", serial="M/#1")

    # The station is kept from connecting until the subscriber is back, or the result could slip past it.
    mosquitto.kill()
    until(lambda: line.station.status().problems)
    line.test("while away", knocking(0))
    with line.station._mqtt._conversation._lock:
        mosquitto.start()
        late = mosquitto.subscribe()
    assert late.wait("result", serial="while away")["verdict"] == "fail"
    line.end()
    until(lambda: late.payloads("station")[-1:] == [b"offline"])
    assert [each.serial for each in line.results] == ["M/#1", "while away"]


def test_after_a_kill_every_answer_is_in_the_log_and_the_end_of_input_ends_it(tmp_path, model, feed):
    with StationProcess(tmp_path, "--model", model, "--seconds", UNIT_S, audio=feed.audio) as station:
        assert station.test("A1", feed, good(100))["verdict"] == "pass"
        # Each of these is refused during the first one's test, so answers stream out as the kill lands.
        station.scan("\n".join(f"B{i}" for i in range(3000)))
        station.wait("unit", 20)
        station.kill()
        answered = station.events("unit")
        station.start()
        logged = [each.model_dump(mode="json") for each in read_results(StateFolder(station.state))]
        assert logged[: len(answered)] == answered
        station.scan("C1")
        station.wait_for_test("C1")
        station.process.stdin.close()
        feed.play(knocking(0))
        assert station.process.wait(60) == 0
        assert [(each["serial"], each["test"]) for each in station.events("unit")] == [
            ("C1", len(logged) + 1)
        ]
