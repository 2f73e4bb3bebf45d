"""What each command would do, and doing it. All of it runs in the scoring loop, between blocks."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.model.sounds import KnownSound
from edgeasd.service.announcer import Announcer
from edgeasd.service.learning.jobs import Job
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.recorder import Recorder
from edgeasd.service.sound_memory import SoundMemory
from edgeasd.state.control import DEFAULT_MUTE_S, Action, Command, UnconfirmedError
from edgeasd.state.history import History, epoch_s
from edgeasd.state.versions import Version
from edgeasd.training.fitting import MIN_SOUND_S
from edgeasd.wording import duration, listed

RECENT_S = 86_400
ABOUT_THE_MODEL: tuple[Action, ...] = ("rollback", "relearn", "cancel-relearn", "finish-learning")
ABOUT_AN_ALERT: tuple[Action, ...] = ("acknowledge", "normal", "undo")
UNTEACHABLE = {
    "microphone": "a microphone fault cannot be normal",
    "noise": "the surroundings drown the machine, so there is no sound to learn; move the microphone closer",
    "bandwidth": "the source lacks frequencies that the model needs; mend the source, or use relearn",
}


@dataclass(frozen=True)
class Plan:
    effect: str
    """What it does, in words that are true both as a warning beforehand and as the reply."""
    carry_out: Callable[[], object] | None = None
    """None if it has been done already, as when a button is pressed twice."""
    needs_consent: bool = False


def _short(ids: Iterable[str]) -> str:
    return listed([id[:8] for id in ids])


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
                return self._normal(self._named(command.id) if command.id else self._meant(), name)
            case "learn":
                return self._learn(command.duration_s or DEFAULT_MUTE_S)
            case "name":
                id = self._sound(command).id
                effect = f"The sound is called '{name}'." if name else "The sound has no name."
                return Plan(effect, partial(self._sounds.set_name, id, name))
            case "forget":
                return self._forget(self._sound(command))
            case "undo":
                return self._undo(command.id)
            case "rollback":
                return self._rollback(command.version)
            case "relearn":
                return self._relearn()
            case "cancel-relearn":
                return self._cancel_relearn()
            case "finish-learning":
                return self._finish_learning()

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

    def _version(self) -> Version:
        if not self._models.version:
            raise EdgeasdError("there is no model yet")
        return self._models.version

    def _normal(self, alert: AlertEvent, name: str | None) -> Plan:
        models, job = self._models, Job(kind="normal", alerts=[alert.id])
        if (learner := models.learner) and not models.model and alert.kind == "anomaly":
            accept = None if alert.id in learner.normal else partial(learner.accept, alert.id)
            return Plan("The sound of this alert is learned with the rest.", accept)
        version = self._version()
        rename = partial(
            self._sounds.set_name, alert.id, name or self._sounds.names.get(alert.id), alert.time
        )
        if models.job == job:
            return Plan("The sound of this alert is being learned already.", rename if name else None)
        if alert.id in version.normal and not (models.job and alert.id in models.job.alerts):
            return Plan("The sound of this alert counts as normal already.", rename if name else None)
        if alert.kind in UNTEACHABLE:
            raise EdgeasdError(UNTEACHABLE[alert.kind])
        models.check_free()
        if not self._recorder.sound_of(alert.id):
            raise EdgeasdError("the sound of that alert is no longer kept; use relearn if it is here to stay")
        effect = (
            "The model learns the sound of this alert as normal, so a fault that sounds the same will raise "
            "no alert. You can undo this."
        )

        def carry_out() -> None:
            models.retrain(job)
            rename()

        return Plan(effect, carry_out)

    def _sound(self, command: Command) -> KnownSound:
        if not command.id:
            raise EdgeasdError("give the id of a sound; 'edgeasd sounds' lists them")
        return self._sounds.named(command.id)

    def _forget(self, sound: KnownSound) -> Plan:
        models, job = self._models, Job(kind="forget", alerts=[sound.id])
        if sound.id in self._version().normal:
            return self._undo(sound.id)
        if models.job == job:
            return Plan("This sound is being forgotten already.")
        if not any(other.id != sound.id and not other.pause for other in self._sounds.listing()):
            raise EdgeasdError("that is the only sound of the running machine; use relearn")
        models.check_free()
        effect = (
            "The model forgets this sound, which raises an alert when it is heard. A rollback brings it back."
        )
        return Plan(effect, partial(models.retrain, job))

    def _learn(self, duration_s: float) -> Plan:
        models = self._models
        self._version()
        if models.adding:
            return Plan(
                "What it hears is being added already; end that with finish-learning or cancel-relearn."
            )
        if models.learner:
            raise EdgeasdError("it is relearning, so what it hears now becomes normal anyway")
        if duration_s < MIN_SOUND_S:
            raise EdgeasdError(f"it needs at least {MIN_SOUND_S:g} s of sound")
        models.check_free()
        effect = (
            f"What it hears for the next {duration(duration_s)} is added to all that it knows. "
            "Meanwhile, of all changes in the sound, only a new knock raises an alert."
        )
        return Plan(effect, partial(models.relearn, duration_s))

    def _undo(self, start: str | None) -> Plan:
        models, version, job = self._models, self._version(), self._models.job
        pending = job.alerts if job and job.kind == "normal" else []
        ids = [id for id in [*version.normal, *pending] if id.startswith(start or "")]
        if len(ids) > 1:
            raise EdgeasdError(f"several alerts were called normal; name one by its id: {_short(ids[-10:])}")
        if not ids:
            if not start:
                raise EdgeasdError("no alert's sound counts as normal")
            self._named(start)
            return Plan("The sound of this alert does not count as normal.")
        effect = "The model forgets the sound of this alert, which raises an alert again when it is heard."
        if ids[0] in pending:
            return Plan(effect, partial(self._cancel_normal, pending))
        if job == (undoing := Job(kind="undo", alerts=ids)):
            return Plan("The sound of this alert is being forgotten already.")
        models.check_free()
        rest = [id for id in version.normal if id not in ids]
        effect += " Other sounds that were called normal stay so." * bool(rest)
        for earlier in models.versions.behind()[:1]:
            if (earlier.origin, earlier.normal) == (version.origin, rest):
                return Plan(effect, partial(models.switch, earlier))
        return Plan(effect, partial(models.retrain, undoing))

    def _cancel_normal(self, ids: list[str]) -> None:
        self._models.cancel_job()
        self._recorder.mark(ids, "undone")

    def _rollback(self, number: int | None) -> Plan:
        models, version = self._models, self._version()
        if not number and models.job and models.job.kind == "normal":
            cancel = partial(self._cancel_normal, models.job.alerts)
            return Plan("The sound that was just called normal is not learned.", cancel)
        if models.job:
            raise EdgeasdError("a model is being trained; try again when it has taken over")
        target = models.versions.numbered(number) if number else next(iter(models.versions.behind()), None)
        if not target:
            raise EdgeasdError(f"version {number} is not kept" if number else "there is no earlier model")
        if target == version:
            return Plan(f"Version {number} is in use already.")
        parts = [f"Version {target.number} of the model takes over from version {version.number}."]
        if target.origin != version.origin:
            parts.append("It was trained on other sound.")
        if lost := [id for id in version.normal if id not in target.normal]:
            parts.append(f"The sound of alert {_short(lost)} no longer counts as normal.")
        if gained := [id for id in target.normal if id not in version.normal]:
            parts.append(f"The sound of alert {_short(gained)} counts as normal again.")
        parts += ["Relearning goes on."] * bool(models.learner)
        return Plan(" ".join(parts), partial(models.switch, target))

    def _relearn(self) -> Plan:
        models, heard_s = self._models, self._models.learner.counted_s if self._models.learner else 0
        models.check_free()
        parts = [f"It learns afresh for {duration(models.learning_s)}, and what it hears becomes normal."]
        if heard_s:
            parts.append(f"The {duration(heard_s)} that it has learned so far will be thrown away.")
        if models.version:
            parts.append(
                "The present model monitors meanwhile, and a sound that alerts and passes is left out."
            )
            if any(alert.severity == "alarm" for alert in self._announcer.incidents.of_kind("anomaly")):
                parts.append("If the sound of the open alarm goes on, it asks before it learns that sound.")
            parts += ["The new one forgets the sounds that were called normal."] * bool(models.version.normal)
        return Plan(" ".join(parts), models.relearn, needs_consent=bool(heard_s))

    def _cancel_relearn(self) -> Plan:
        models = self._models
        self._version()
        training = models.job and models.job.from_learner
        if not models.learner and not training:
            return Plan("It is not relearning.")

        def carry_out() -> None:
            if training:
                models.cancel_job()
            models.cancel_learning()

        return Plan("Relearning ends, what it heard is thrown away, and the present model stays.", carry_out)

    def _finish_learning(self) -> Plan:
        models = self._models
        if models.job and models.job.from_learner:
            return Plan("A model is being trained already.")
        if not models.learner:
            raise EdgeasdError("it is not learning")
        if not models.learner.audible:
            raise EdgeasdError(
                f"it has yet to hear {MIN_SOUND_S:g} s of sound that is not near-silence or hiss"
            )
        models.check_free()
        effect = (
            f"A model is trained on the {duration(models.learner.counted_s)} heard so far. "
            "A normal state of the machine that it has not heard will raise alerts."
        )
        if models.learner.obstacle(self._announcer.incidents.open.values()):
            effect += " An alert is open, and its sound may become normal too."
        if overruling := bool(models.model and models.learner.refusal):
            effect += " It takes over even if it would miss faults that the present model catches."
        return Plan(effect, partial(models.finish_learning, overruling), needs_consent=overruling)
