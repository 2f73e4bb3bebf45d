"""The run state and the speed, from a CSV file."""

import time
import tracemalloc
from datetime import datetime, timedelta

import pytest
import soundfile

from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.plant.log import PlantLog
from edgeasd.plant.state import PlantState

ON, OFF = PlantState(True, 1450.5), PlantState(False, None)
START = "2026-03-01 23:59:00"


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    """Central European time, unless the test names another."""

    def use(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    use("CET-1CEST,M3.5.0,M10.5.0/3")
    yield use
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def log(tmp_path):
    def read(text, *sources, length_s=120, **options):
        (tmp_path / "plant.csv").write_text(text, newline="")
        return PlantLog(tmp_path / "plant.csv", dict.fromkeys(sources or ["a.wav"], length_s), **options)

    return read


def states(found):
    return [found.at("a.wav", offset_s) for offset_s in (0, 89.9, 90.1, 9_000)]


@pytest.mark.parametrize(
    "text",
    [
        "time,running,rpm\n0,1,1450.5\n90,0,0\n",
        "\ufeffPump 1\r\n\r\nTime (s);Run state;Speed [rpm];Note\r\n"
        "s;;rpm;\r\n0,0;ON;1.450,5;x\r\n;;;\r\n90,0;OFF;0;\r\n",
        'rpm\ttime\n0\t0:01:30\n"1,450.5"\t0:00:00\n',
        "time,running,rpm\n0,true,1450.5\n30,,\n90,false,0\nTotal,,1450.5\n",
        "time (mm:ss),rpm\n00:00,1450.5\n01:30,0\n",
        "time,rpm\n00:00.0,1450.5\n01:30.0,0\n",
        "time,rpm\n0,\uff11\uff14\uff15\uff10\uff0e\uff15\n90,0\n",
        "time [min],rpm\n0,1450.5\n1.5,0\n",
        "time_us,rpm\n0,1450.5\n90000000,0\n",
        "time,rpm,Status\n0,1450.5,0\n90,0,0\n",
        "time,rpm,Status\n0,1450.5,192\n90,0,192\n",
        "time,rpm,Status\n0,1450.5,Running\n90,0,Stopped\n",
        "id,time,rpm\n1,0,1450.5\n2,100,0\n3,90,0\n",
    ],
)
def test_offsets_as_they_are_really_saved(log, text):
    found = log(text)
    assert (states(found), found.problems) == ([ON, ON, OFF, OFF], [])


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("timestamp", "2026-03-01T22:59:00Z", "2026-03-01T23:00:30.000001Z"),
        ("timestamp", "2026-03-01 23:59:00,000", "2026-03-02 00:00:30,000"),
        ("Time (UTC)", "2026-03-01 22:59", "2026-03-01 23:00:30"),
        ("time", "2026-03-02 00:59:00 UTC+02:00", "2026-03-02 01:00:30 UTC+02:00"),
        ("Date/Time", "01/03/2026 23:59:00", "02/03/2026 00:00:30"),
        ("time", "3/1/26 11:59:00 PM", "3/2/26 12:00:30 AM"),
        ("time", "Sun, 01 Mar 2026 23:59:00 CET", "Mon, 02 Mar 2026 00:00:30 CET"),
        ("Date;Time", "01.03.2026;23:59:00", "02.03.2026;00:00:30"),
        ("Time;Date", "11:59 PM;1-Mar-26", "12:00:30 AM;2-Mar-26"),
        *(
            ("timestamp", f"1772405940{zeros}", f"1772406030{zeros}")
            for zeros in ("", "000", "0" * 6, "0" * 9)
        ),
    ],
)
def test_dates_across_midnight_with_and_without_the_start(log, heading, first, second):
    text = f"{heading};speed\n{first};1450.5\n{second};0\n"
    given, assumed = log(text, start=START), log(text)
    assert states(given) == states(assumed) == [ON, ON, OFF, OFF]
    assert given.problems == [] and "taken to start at the first row" in assumed.problems[0]


def test_times_of_day_need_the_start_and_pass_midnight(log):
    rows = ["23:00:00,0", "23:58:00,1450.5", "00:00:30,0", "00:10:00,0"]
    for order in (rows, rows[::-1]):
        text = "\n".join(["time,rpm", *order])
        assert states(log(text, start=START)) == [ON, ON, OFF, OFF]
        assert log(text, start="2026-03-02 00:00:10").at("a.wav", 0) == ON
        with pytest.raises(EdgeasdError, match=r"over an hour into the recording; .* --start"):
            log(text)
    assert log("time (hh:mm),running\n00:00,1\n00:30,0\n").at("a.wav", 100).running


def test_a_spreadsheets_day_numbers_are_read_when_the_start_is_given(log):
    assert states(log("time,rpm\n46082.999306,1450.5\n46083.000347,0\n", start=START)) == [ON, ON, OFF, OFF]


def test_an_export_that_starts_before_the_recordings(log):
    text = "time,rpm\n2026-03-01 08:00:00,0\n2026-03-01 09:00:00,900\n2026-03-01 10:00:00,0\n"
    with pytest.raises(EdgeasdError, match="covers 2 h, more than the recording; give the recording's start"):
        log(text)
    names = ["x/0301_0830.wav", "0301_0930.wav", "0301_1030.wav", "0301_0730.wav"]
    names = [name.replace("0301", "20260301") for name in names]
    found = log(text, *names, start="%Y%m%d_%H%M")
    assert [found.at(name, 5).running for name in names] == [False, True, None, None]
    assert "no rows for 2 recordings" in found.problems[0]
    with pytest.raises(EdgeasdError, match="outside the recording"):
        log(text, start="2026-03-01T10:00:01+00:00")


def test_the_hour_that_the_autumn_repeats(log, zone):
    times = ["01:50", "02:10", "02:50", "02:10", "02:50", "03:10"]
    text = "time,rpm\n" + "".join(f"2026-10-25 {at},{100 + row}\n" for row, at in enumerate(times))
    found = log(text, start="2026-10-25 01:50", length_s=9_000)
    minutes = (0, 20, 60, 80, 120, 140)
    assert [found.at("a.wav", 60 * minute).rpm for minute in minutes] == [*range(100, 106)]
    zone("UTC0")
    with pytest.raises(EdgeasdError, match=r"line 5: the time goes back; .* TZ="):
        log(text, start="2026-10-25 01:50")


HOME_ASSISTANT = """entity_id,state,last_changed
binary_sensor.pump_running,unavailable,2026-03-01T20:00:00.000Z
binary_sensor.pump_running,on,2026-03-01T21:00:00.123Z
binary_sensor.pump_running,off,2026-03-01T23:00:30.000Z
sensor.pump_speed,1450.5,2026-03-01T21:00:00.500Z
sensor.pump_speed,0,2026-03-01T23:00:30.000Z
"""


def test_tags_are_told_apart(log):
    found = log(HOME_ASSISTANT, start=START)
    assert states(found) == [ON, ON, OFF, OFF] and "line 2: 'unavailable'" in found.problems[0]
    text = HOME_ASSISTANT + "binary_sensor.fan_running,off,2026-03-01T22:00:00.000Z\n"
    with pytest.raises(EdgeasdError, match=r"'binary_sensor.fan_running'; .* --plant-tag"):
        log(text, start=START)
    assert states(log(text, start=START, tags=["sensor.pump_speed"])) == [ON, ON, OFF, OFF]
    with pytest.raises(EdgeasdError, match=r"did you mean 'sensor\.pump_speed'"):
        log(text, tags=["pump_speed"])
    wide = "time,machine,running,rpm\n0,A,1,1450.5\n1,B,0,0\n90,A,0,0\n"
    assert states(log(wide, tags=["A"])) == [ON, ON, OFF, OFF]


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Status", "0", "2147483648"),
        ("Status", "192", "0"),
        ("Quality", "Good", "Bad"),
        ("q", "true", "false"),
    ],
)
def test_a_value_of_bad_quality_is_not_off(log, heading, good, bad):
    found = log(f"time,TagName,Value,{heading}\n0,P1.Run,1,{good}\n90,P1.Run,0,{bad}\n")
    assert [state.running for state in states(found)] == [True, True, None, None]
    assert f"line 3: its quality is '{bad}'" in found.problems[0]


def test_several_recordings_with_a_bad_value(log):
    sources = ["x/a.wav", "y/a.wav", "b.wav", "c.wav"]
    found = log("file,machine,rpm\nx\\a.wav,A,800\ny/a.wav,B,900\nb,C,Bad\n", *sources)
    assert [found.at(source, 5).rpm for source in sources] == [800, 900, None, None]
    assert "line 4: 'Bad'" in found.problems[0] and "no rows for 1 recording" in found.problems[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n", "expected a line of headings"),
        ("time,rpm\n", "no rows"),
        ("time,rpm\n0,1\nsoon,2\n", "line 3: 'soon' is not a time"),
        ("time,rpm\n0,1\n,2\n", "line 3: '' is not a time"),
        ("time,rpm\n2026-03-01 10:00,1\n2026-02-30 10:00,2\n", "line 3: .* is not a time"),
        ("time,rpm\n00:00,1\n00:30,0\n", "line 2: 00:00 could be hours and minutes"),
        ("time,rpm\n46082.6,1\n", "over an hour into the recording"),
        ("time;rpm\n0;1,450\n", "line 2: in 1,450, the mark"),
        ("time,rpm\n0,1450,5\n", "line 2: more cells"),
        ("time,running\n0,maybe\n", "line 2: 'maybe' is not ON, OFF"),
        ("time,Current,Status\n0,4.2,0\n", "'Status' could hold quality codes"),
        ("time,tag,running\n0,a,1\n1,b,0\n", "rows for 'a' and 'b'"),
        ("time,line,running\n0,a,1\n0,b,0\n9,a,1\n9,b,0\n", "line 3: it says both running and off"),
        ("time,running\n0,1\n50,1\n99,1\n1,0\n51,0\n", "line 5: the time goes back"),
        ("file,rpm\nother.wav,1\n", "names none of the recordings"),
    ],
)
def test_a_log_that_cannot_be_used_names_the_cause(log, text, cause):
    with pytest.raises(EdgeasdError, match=f"plant.csv: .*{cause}"):
        log(text)


def test_a_log_takes_a_few_times_its_size_in_memory(log):
    first = datetime(2026, 3, 1, 20)
    rows = (f"{first + timedelta(seconds=row)},ON,{1400 + row / 128}\n" for row in range(20_000))
    text = "time,running,rpm\n" + "".join(rows)
    tracemalloc.start()
    try:
        assert log(text, start=START).at("a.wav", 0).running
        assert tracemalloc.get_traced_memory()[1] < 6 * len(text)
    finally:
        tracemalloc.stop()


def test_check_fails_a_faulty_unit_although_the_export_begins_with_off(edgeasd, pump_model, tmp_path):
    soundfile.write(audio := tmp_path / "unit.wav", pump(30, 3, 0.4), 16_000)
    (plant := tmp_path / "plant.csv").write_text("time,running\n2026-03-01 08:00,OFF\n2026-03-01 09:00,ON\n")
    command = ["check", audio, "--model", pump_model, "--plant", plant]
    refused = edgeasd(*command)
    assert refused.returncode == 1 and "--start" in refused.stderr
    assert edgeasd(*command, "--start", "2026-03-01 09:30").returncode == 3
