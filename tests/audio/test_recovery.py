"""Files, the Python API and the daemon distrust the same sound after a fault of the microphone."""

from contextlib import closing

import numpy as np
import soundfile

from edgeasd.api import TrainedModel
from edgeasd.audio.framing import TAIL_S
from edgeasd.diagnosis.observation import Observation
from edgeasd.lab.pump import pump
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.replay import Replay
from tests.audio.test_live_audio import AUDIO, CLEARED, RAISED
from tests.service.in_process import Pump, steady


def test_sound_between_two_faults_is_scored_nowhere(tmp_path):
    sound, (model, baseline) = pump(64, 11), steady()
    times_s = np.arange(len(sound)) / 16_000
    sound[((times_s >= 8) & (times_s < 12)) | ((times_s >= 20) & (times_s < 24))] = 0
    trusted_s = [*range(0, 8, 2), *range(24, 64, 2)]

    soundfile.write(path := tmp_path / "loose.wav", sound, 16_000, "FLOAT")
    with Replay(model, AlertSettings(), "", model.framing(tail_s=TAIL_S)).reading([path]) as files:
        seen = list(next(files)[1])
    assert len(seen) == 32
    assert [each.example.offset_s for each in seen if isinstance(each, Observation)] == trusted_s

    events = TrainedModel(model, baseline).monitor(16_000).feed(sound)
    assert [event.offset_s for event in events if event.type == "window"] == trusted_s
    assert [(event.status, event.kind) for event in events if event.type == "alert"] == [RAISED, CLEARED]

    with closing(Pump(tmp_path / "state", steady(), audio=AUDIO)) as site:
        site.hear(sound[: 22 * 16_000])
        assert site.health.counters.windows == 4
        assert site.hear(sound[22 * 16_000 :]).ok and site.announced == [RAISED, CLEARED]
