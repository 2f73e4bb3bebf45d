"""Tells a person when a machine stops reporting, which a dead Pi cannot do itself."""

import time
from collections.abc import Callable, Sequence

from edgeasd.outputs.notify.attempt import Notice
from edgeasd.web.plant.machines import FIRST_REPORT_S, Plant
from edgeasd.web.sighting import Sighting
from edgeasd.web.timeline import KIND_TITLES
from edgeasd.wording import counted

MAX_NAMED = 20


class SilenceWatch:
    """Silence counts once it has lasted `patience_s`, so that a restart troubles nobody."""

    def __init__(self, plant: Plant, notify: Callable[[Notice], None], patience_s: float) -> None:
        self._plant, self._notify, self._patience_s = plant, notify, patience_s
        self._silent_since_s: dict[str, float] = {}
        self._connected_s = self._disconnected_s = time.monotonic()
        self._broker_notified = False

    def check(self) -> None:
        """Machines that fall silent together, as in a power cut, share one notification."""
        now_s = time.monotonic()
        if not self._broker_is_up(now_s):
            self._silent_since_s, self._disconnected_s = {}, now_s
            return
        machines = self._plant.machines()
        self._silent_since_s = since_s = {
            name: self._silent_since_s.get(name, now_s)
            for name, machine in machines.items()
            if machine.silence(time.time())
        }
        settled = now_s - self._disconnected_s > FIRST_REPORT_S
        lasted_s = {
            name: now_s - at_s
            for name, at_s in since_s.items()
            if not machines[name].notified and (settled or machines[name].offline)
        }
        due = max(lasted_s.values(), default=0) >= self._patience_s
        gone = [name for name, length_s in lasted_s.items() if due and length_s >= self._patience_s / 2]
        back = [
            name
            for name, machine in machines.items()
            if machine.notified and name not in since_s and not machine.unwatched
        ]
        for names, ended in ((gone, False), (back, True)):
            if names:
                self._notify(_notice([self._plant.sight(name, machines[name]) for name in names], ended))
                for name in names:
                    machines[name].notified = not ended
                self._plant.save()

    def _broker_is_up(self, now_s: float) -> bool:
        """Without the broker nothing is known of any machine, which is one piece of news."""
        if connected := self._plant.connected:
            self._connected_s = now_s
            if self._broker_notified:
                self._broker_notified = False
                body = "Its machines are being watched again."
                self._notify(
                    Notice(title="The broker can be reached again", body=body, severity="alarm", cleared=True)
                )
        elif not self._broker_notified and now_s - self._connected_s >= self._patience_s:
            self._broker_notified = True
            body = self._plant.problems.get("broker", "No machine on the broker can be seen.")
            self._notify(Notice(title="The broker cannot be reached", body=body, severity="alarm"))
        return connected


def _notice(sightings: Sequence[Sighting], ended: bool) -> Notice:
    who = f"{sightings[0].name} is" if len(sightings) == 1 else f"{len(sightings)} machines are"
    lines = []
    for seen in sightings[:MAX_NAMED]:
        parts = [
            f"{seen.name} ({seen.location}):" if seen.location else f"{seen.name}:",
            seen.headline.message,
        ]
        if seen.alerts and not ended:
            parts.append(f"Open then: {', '.join(KIND_TITLES[alert.kind] for alert in seen.alerts)}.")
        lines.append(" ".join([*parts, seen.own_page] if seen.own_page else parts))
    if rest := sightings[MAX_NAMED:]:
        lines.append(f"The dashboard lists {counted(len(rest), 'other machine')}.")
    title = f"{who} {'reporting again' if ended else 'not reporting'}"
    return Notice(title=title, body="\n".join(lines), severity="alarm", cleared=ended)
