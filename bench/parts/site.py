"""The whole daemon in this process, beside a machine, with the default alert policy."""

from contextlib import closing, contextmanager

from edgeasd.audio.window import RATE_HZ
from tests.service.in_process import WINDOW_S, Pump


class Site(Pump):
    def play(self, sound, rate_hz=RATE_HZ, answer=lambda alert: False):
        """Each alert that is raised, with its second. `answer` says whether to call it normal at once."""
        raised, length = [], WINDOW_S * rate_hz
        for start in range(0, len(sound) - length + 1, length):
            self.feed(sound[start : start + length], rate_hz)
            events, self.events[:] = self.events[:], []
            for alert in (event for event in events if event.type == "alert" and event.status == "raised"):
                raised.append(((start + length) / rate_hz, alert))
                if answer(alert):
                    self.do("normal", id=alert.id)
        return raised


@contextmanager
def site(folder, day_s, window_s=10, model=None, grow=True):
    learning = {"hours": day_s / 3600, "window_s": window_s, "grow": grow}
    with closing(Site(folder, model, alerts={}, learning=learning)) as running:
        yield running
