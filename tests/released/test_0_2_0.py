"""What release 0.2.0 stored still opens whole. The archive holds synthetic sound and is never rewritten.

`state` has three versions: as trained, with a whine called normal, and with a gain of 6 dB called normal too.
`backup.zip` is its backup. `array` listens with four microphones. `modes` listens on channel 1 to a pump that
pauses and has two speeds, and knows one fault.
"""

import json
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import soundfile

import edgeasd
from edgeasd.model.store import load_model
from edgeasd.service.backup import archive
from edgeasd.service.backup.restore import Place, restore_backup
from tests.released.recordings import recordings
from tests.service.in_process import Pump

FROZEN = Path(__file__).with_name("0.2.0")
VERDICTS = json.loads((FROZEN / "verdicts.json").read_text())
WHINE, LOUDER, STILL_OPEN = (
    "7816377a88604cf5b375acff04023bc6",
    "855f19b90a0745368939758ca0dfd900",
    "cf5df55fbee7400394d54d432f06617a",
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with tarfile.open(FROZEN / "stored.tar.xz") as packed:
        packed.extractall(folder := tmp_path_factory.mktemp("stored"), filter="data")
    return folder


@pytest.fixture(params=["state", "backup"])
def site(request, stored, tmp_path):
    state, backup = tmp_path / "state", stored / "backup.zip"
    if request.param == "state":
        shutil.copytree(stored / "state", state)
    else:
        restore_backup(backup, archive.read_manifest(backup), Place.choose("pump", state, None))
    with closing(Pump(state)) as pump:
        yield pump


def checked(model, sounds, folder):
    for name, sound in sounds.items():
        soundfile.write(folder / f"{name}.wav", sound, 16_000, "FLOAT")
    return dict(
        zip(sounds, edgeasd.load(model).check(folder / f"{name}.wav" for name in sounds), strict=True)
    )


@pytest.mark.parametrize("model", VERDICTS)
def test_check_gives_the_verdicts_that_it_gave_then(stored, tmp_path, model):
    now, then = checked(stored / model, recordings(model), tmp_path), VERDICTS[model]
    assert {name: (each.verdict, each.condition) for name, each in now.items()} == {
        name: (each["verdict"], each["condition"]) for name, each in then.items()
    }
    assert now["healthy"].score == pytest.approx(then["healthy"]["score"], abs=0.005)


def test_models_keep_their_microphones_and_known_faults(stored, tmp_path):
    assert load_model(stored / "array").layout.machine == (0, 1, 2, 3)
    assert load_model(stored / "modes").channel == 1
    worn = checked(stored / "modes", {"worn": recordings("modes")["worn"]}, tmp_path)["worn"]
    assert "the known fault 'worn bearing'" in worn.reason


def test_the_daemon_keeps_its_versions_its_history_and_its_open_alert(site):
    assert [version.normal for version in site.status.versions] == [[], [WHINE], [WHINE, LOUDER]]
    assert [(alert.id, alert.note) for alert in site.health.alerts] == [(STILL_OPEN, "Bearing ordered")]
    assert [(each.raised.id, each.normal) for each in site.history.incidents()] == [
        (STILL_OPEN, False),
        (LOUDER, True),
        (WHINE, True),
    ]
    health = site.hear("whine", 20)
    assert (health.ok, health.model_version, health.problems) == (True, 3, [])


def test_its_feedback_can_be_undone_and_added_to(site):
    site.do("normal", id=STILL_OPEN)
    assert not site.hear(recordings("state/model")["worn"]).alerts
    site.do("undo", id=WHINE)
    assert [alert.kind for alert in site.hear("whine").alerts] == ["anomaly"]


def test_it_rolls_back_to_each_version(site):
    site.do("rollback")
    assert site.health.model_version == 2 and site.hear("whine", 20).ok
    site.do("rollback")
    assert [alert.kind for alert in site.hear("whine").alerts] == ["anomaly"]
