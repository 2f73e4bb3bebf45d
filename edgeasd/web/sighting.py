"""A machine at one moment, on this host or on the broker, and the one place that decides how it looks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from edgeasd.events.health import HealthEvent, OpenAlert
from edgeasd.events.windows import WindowEvent
from edgeasd.state.control import Status
from edgeasd.web.timeline import KIND_TITLES
from edgeasd.wording import duration, moment

STALE_S = 30.0
"""How long a verdict stands after the next one was due."""

Tone = Literal["bad", "unknown", "warn", "quiet", "busy", "good"]
"""The most urgent first."""
URGENCY = {tone: rank for rank, tone in enumerate(get_args(Tone))}
SEVERITY_TONES: dict[str, Tone] = {"alarm": "bad", "warning": "warn"}


class Headline(NamedTuple):
    tone: Tone
    title: str
    message: str


_IF_IT_LASTS = "An alert follows if it lasts."
_WINDOW_HEADLINES = {
    "off": Headline("quiet", "Not running", "The machine is in a normal pause."),
    "stopped": Headline("quiet", "Not running", "The machine sounds stopped."),
    "microphone": Headline("unknown", "No verdict", "The microphone does not hear the room."),
    "noise": Headline("quiet", "Noisy surroundings", "Other sound hides the machine for now."),
    "anomaly": Headline("warn", "Unusual sound", f"The score is over the threshold. {_IF_IT_LASTS}"),
    "level": Headline("warn", "Unusual level", f"It is louder or quieter than in training. {_IF_IT_LASTS}"),
    "bandwidth": Headline(
        "warn", "High frequencies missing", f"The sound is duller than in training. {_IF_IT_LASTS}"
    ),
    "speed": Headline("warn", "Unusual speed", f"It runs at a speed that was not learned. {_IF_IT_LASTS}"),
}


@dataclass(frozen=True)
class Sighting:
    name: str
    home: str
    """The address of its page on this dashboard."""
    headline: Headline
    status: Status | None = None
    """None if it is not reporting."""
    alerts: Sequence[OpenAlert] = ()
    """The most urgent first. If it is not reporting, those that were open when it last did."""
    heard_s: float | None = None
    """When it last reported, in seconds since 1970."""
    location: str | None = None
    own_page: str | None = None
    """For a machine on the broker, the address of its page on its own dashboard."""

    @property
    def health(self) -> HealthEvent | None:
        return self.status.health if self.status else None

    @property
    def window(self) -> WindowEvent | None:
        """The last verdict, while it can be believed."""
        return self.status.window if self.status and self.headline.tone != "unknown" else None

    @property
    def muted(self) -> str:
        """The one wording of a mute; empty if there is none."""
        if not self.health or self.health.muted_s is None or self.heard_s is None:
            return ""
        return muted_until(self.heard_s + max(self.health.muted_s, 0))


def muted_until(end_s: float) -> str:
    end = datetime.fromtimestamp(end_s)
    return f"Muted until {end:%H:%M}" + (
        "" if end.date() == datetime.now().date() else f" on {end:%a %-d %b}"
    )


def by_urgency(alerts: Iterable[OpenAlert]) -> list[OpenAlert]:
    """A deaf microphone, then alarms, then warnings; of equals, an abnormal sound and then the newest."""
    newest_first = sorted(alerts, key=lambda alert: alert.time, reverse=True)
    return sorted(
        newest_first, key=lambda a: (a.kind != "microphone", a.severity != "alarm", a.kind != "anomaly")
    )


def not_reporting(cause: str, heard_s: float | None) -> Headline:
    since = f" It last reported on {moment(heard_s)}." if heard_s else ""
    return Headline("unknown", "Not reporting", f"{cause}{since}")


def headline(status: Status) -> Headline:
    """The worst that is true. It is good only with a fresh, normal verdict from a daemon that says so."""
    health, window = status.health, status.window
    worst = next(iter(by_urgency(health.alerts)), None)
    if health.state == "microphone_fault" or (worst and worst.kind == "microphone"):
        return Headline("unknown", KIND_TITLES["microphone"], health.message)
    if worst:
        return Headline(SEVERITY_TONES[worst.severity], KIND_TITLES[worst.kind], worst.message)
    if health.state == "offline":
        return not_reporting(health.message, None)
    if health.state == "learning" and health.learning and health.learning.too_quiet:
        return Headline("warn", "Too quiet to learn", health.message)
    if health.state in ("starting", "learning", "training"):
        return Headline("busy", health.state.capitalize(), health.message)
    if window and (age_s := status.window_age_s or 0) > window.duration_s + STALE_S:
        return Headline("unknown", "No verdict", f"Nothing was scored for {duration(age_s)}.")
    if health.problems:
        return Headline("warn", "Needs attention", " ".join(health.problems))
    if health.state == "muted":
        return Headline("quiet", "Muted", "No alert is open.")
    if not window:
        return Headline("busy", "Listening", "The first verdict is on its way.")
    if window.anomalous or window.condition != "normal":
        return _WINDOW_HEADLINES.get(window.condition, _WINDOW_HEADLINES["anomaly"])
    if not health.ok:
        return Headline("unknown", "No verdict", health.message)
    if health.trend and health.trend.rising:
        return Headline("warn", "Score rising", health.trend.message)
    return Headline("good", "Sounds normal", health.message)
