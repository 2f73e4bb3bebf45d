import pytest

from edgeasd.audio.framing import Framing
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.alert_figures import AlertFigures, FaultyStretch, alert_summary, measure_alerts
from edgeasd.lab.figures import Row
from edgeasd.lab.tables import alerts_in_words
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from tests import sounds


def test_each_stretch_gets_a_fresh_monitor_and_healthy_sound_is_one_stream():
    model = sounds.learned()
    good, bad = (
        observe(model, sounds.cut(sound, Framing(10))[0]) for sound in (sounds.healthy(10), sounds.faulty(10))
    )

    def measure(healthy, faulty):
        return measure_alerts(lambda: Monitor(model, AlertSettings(), Incidents(""), 10), healthy, faulty, 10)

    found = measure([bad] * 40, [bad] * 30 + [good] * 5 + [bad] * 25 + [good] * 30 + [bad] * 29)
    assert [stretch.alert_s for stretch in found.stretches] == [30, 80, None]
    assert (found.false, found.healthy_s, found.caught) == (["alarm"], 400, pytest.approx(2 / 3))
    assert measure([], [bad] * 5).stretches == [FaultyStretch(50, 30, True)]
    assert measure([good], []).caught is None


def test_machines_count_equally_in_the_share_and_add_up_in_the_counts():
    keen = AlertFigures([FaultyStretch(300, 30, True), *[FaultyStretch(300, 90)] * 2], 3600, ["warning"])
    deaf = AlertFigures([FaultyStretch(50)], 1800)
    found = alert_summary([keen, deaf])
    assert (found["caught"], found["false_alerts"], found["healthy_hours"]) == (0.5, 1, 1.5)
    assert alerts_in_words(Row("", {}, alerts=[keen])) == (
        "Caught 3 of 3 faulty stretches. The alert typically came after 1 min 30 s; "
        "1 reached an alarm. "
        "1 false alert (1 warning) in 1 h of healthy sound."
    )
    assert alerts_in_words(Row("", {}, alerts=[deaf])) == (
        "Caught 0 of 1 faulty stretch, cut short to 50 s by a lack of sound. "
        "No false alert in 30 min of healthy sound."
    )
