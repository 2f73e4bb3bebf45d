"""What each command would do, and doing it. All of it runs in the scoring loop, between blocks."""

import time
from contextlib import suppress
from functools import partial

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.service.announcer import Announcer
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.learning.plans import ModelPlans, Plan
from edgeasd.service.recorder import Recorder
from edgeasd.service.sound_memory import SoundMemory
from edgeasd.state.control import DEFAULT_MUTE_S, Action, Command, UnconfirmedError
from edgeasd.state.history import History, epoch_s
from edgeasd.wording import duration, listed

RECENT_S = 86_400
ABOUT_THE_MODEL: tuple[Action, ...] = ("rollback", "relearn", "cancel-relearn", "finish-learning")
ABOUT_AN_ALERT: tuple[Action, ...] = ("acknowledge", "normal", "undo")


class Commands:
    """Planning a command raises `EdgeasdError` if it cannot work, so a page offers only those that can."""

    def __init__(
        self,
        announcer: Announcer,
        models: ModelManager,
        recorder: Recorder,
        history: History,
        sounds: SoundMemory,
    ) -> None:
        self._sounds = sounds
        self._announcer = announcer
        self._models = models
        self._recorder = recorder
        self._history = history
        self._plans = ModelPlans(models, announcer.incidents, recorder, sounds, self._named)

    def obey(self, command: Command) -> str:
        plan = self._plan(command)
        if plan.carry_out:
            stale = command.revision and command.revision != self._models.revision
            if stale and command.command not in ("mute", "unmute", "acknowledge", "name"):
                raise EdgeasdError(
                    "the model has changed since you last looked, so nothing was done; look again"
                )
            if plan.needs_consent and not command.confirm:
                raise UnconfirmedError(plan.effect)
            plan.carry_out()
        return plan.effect

    def offers(self, id: str | None = None) -> dict[Action, str]:
        """The commands that would change something now, about this alert or else about the model."""
        found = {}
        for action in ABOUT_AN_ALERT if id else ABOUT_THE_MODEL:
            with suppress(EdgeasdError, OSError, ValueError):
                if (plan := self._plan(Command(command=action, id=id))).carry_out:
                    found[action] = plan.effect
        return found

    def _plan(self, command: Command) -> Plan:
        name = " ".join((command.name or "").split()) or None
        match command.command:
            case "mute":
                duration_s = command.duration_s or DEFAULT_MUTE_S
                effect = f"Muted for {duration(duration_s)}. A microphone fault is still announced."
                return Plan(effect, partial(self._announcer.mute, duration_s))
            case "unmute":
                if self._announcer.muted_s is None:
                    return Plan("It was not muted.")
                return Plan("Alerts are announced again.", partial(self._announcer.mute, 0))
            case "acknowledge":
                return self._acknowledge(command.id, " ".join((command.note or "").split()) or None)
            case "normal":
                return self._plans.normal(self._named(command.id) if command.id else self._meant(), name)
            case "learn":
                return self._plans.learn(command.duration_s or DEFAULT_MUTE_S)
            case "name":
                id = self._plans.sound(command).id
                effect = f"The sound is called '{name}'." if name else "The sound has no name."
                return Plan(effect, partial(self._sounds.set_name, id, name))
            case "forget":
                return self._plans.forget(self._plans.sound(command))
            case "undo":
                return self._plans.undo(command.id)
            case "rollback":
                return self._plans.rollback(command.version)
            case "relearn":
                return self._plans.relearn()
            case "cancel-relearn":
                return self._plans.cancel_relearn()
            case "finish-learning":
                return self._plans.finish_learning()

    def _named(self, id: str) -> AlertEvent:
        found = [alert for alert in self._announcer.incidents.open.values() if alert.id.startswith(id)]
        found = found or [incident.raised for incident in self._history.starting(id)]
        if len(found) != 1:
            raise EdgeasdError(
                f"{'several alerts have' if found else 'no alert has'} an id that starts with {id}"
            )
        return found[0]

    def _meant(self) -> AlertEvent:
        """The one alert that `normal` without an id can mean: the open one, or else the last that ended."""
        alerts = list(self._announcer.incidents.open.values())
        recent = self._history.incidents(time.time() - RECENT_S)
        if not (alerts := alerts or [each.raised for each in recent if each.raised.kind != "microphone"][:1]):
            raise EdgeasdError("no alert is open or has just ended; name one by its id")
        # An alert that was open at the same time, or that this one took over from, may be the one in mind.
        since_s = epoch_s(alerts[0].time)
        others = [
            each.raised
            for each in reversed(recent)
            if not each.cleared or epoch_s(each.cleared.time) > since_s or each.raised.id == alerts[0].follows
        ]
        choice = {alert.id: alert for alert in [*others, *alerts] if alert.kind != "microphone"}
        if len(choice) > 1:
            options = listed(
                [f"{id[:8]} ({alert.kind}, {alert.severity})" for id, alert in choice.items()][-5:]
            )
            raise EdgeasdError(f"several alerts could be meant; name one by its id: {options}")
        return next(iter(choice.values()), alerts[0])

    def _acknowledge(self, id: str | None, note: str | None) -> Plan:
        if not (ids := [self._named(id).id] if id else list(self._announcer.incidents.open)):
            raise EdgeasdError("no alert is open")
        seen = {alert.id for alert in self._announcer.open_alerts() if alert.acknowledged}
        if id and ids[0] not in self._announcer.incidents.open:
            seen = {each.raised.id for each in self._history.starting(id) if each.acknowledged}
        marked = [each for each in ids if note or each not in seen]

        def carry_out() -> None:
            self._announcer.acknowledge(marked, note)
            self._recorder.mark(marked, "acknowledged", note)

        which = "The alert is" if len(ids) == 1 else f"The {len(ids)} open alerts are"
        return Plan(f"{which} marked as seen.", carry_out if marked else None)
