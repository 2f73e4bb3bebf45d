"""What each command about the model would do. One that cannot work raises `EdgeasdError`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.model.sounds import KnownSound
from edgeasd.monitor.incidents import Incidents
from edgeasd.service.learning.jobs import Job
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.recorder import Recorder
from edgeasd.service.sound_memory import SoundMemory
from edgeasd.state.control import Command
from edgeasd.state.versions import Version
from edgeasd.training.fitting import MIN_SOUND_S
from edgeasd.wording import duration, listed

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


class ModelPlans:
    def __init__(
        self,
        models: ModelManager,
        incidents: Incidents,
        recorder: Recorder,
        sounds: SoundMemory,
        check_alert: Callable[[str], object],
    ) -> None:
        """`check_alert` raises unless one alert's id starts so."""
        self._models, self._incidents, self._recorder = models, incidents, recorder
        self._sounds, self._check_alert = sounds, check_alert

    def _version(self) -> Version:
        if not self._models.version:
            raise EdgeasdError("there is no model yet")
        return self._models.version

    def normal(self, alert: AlertEvent, name: str | None) -> Plan:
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

    def sound(self, command: Command) -> KnownSound:
        if not command.id:
            raise EdgeasdError("give the id of a sound; 'edgeasd sounds' lists them")
        return self._sounds.named(command.id)

    def forget(self, sound: KnownSound) -> Plan:
        models, job = self._models, Job(kind="forget", alerts=[sound.id])
        if sound.id in self._version().normal:
            return self.undo(sound.id)
        if models.job == job:
            return Plan("This sound is being forgotten already.")
        if not any(other.id != sound.id and not other.pause for other in self._sounds.listing()):
            raise EdgeasdError("that is the only sound of the running machine; use relearn")
        models.check_free()
        effect = (
            "The model forgets this sound, which raises an alert when it is heard. A rollback brings it back."
        )
        return Plan(effect, partial(models.retrain, job))

    def learn(self, duration_s: float) -> Plan:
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

    def undo(self, start: str | None) -> Plan:
        models, version, job = self._models, self._version(), self._models.job
        pending = job.alerts if job and job.kind == "normal" else []
        ids = [id for id in [*version.normal, *pending] if id.startswith(start or "")]
        if len(ids) > 1:
            raise EdgeasdError(f"several alerts were called normal; name one by its id: {_short(ids[-10:])}")
        if not ids:
            if not start:
                raise EdgeasdError("no alert's sound counts as normal")
            self._check_alert(start)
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

    def rollback(self, number: int | None) -> Plan:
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

    def relearn(self) -> Plan:
        models, heard_s = self._models, self._models.learner.counted_s if self._models.learner else 0
        models.check_free()
        parts = [f"It learns afresh for {duration(models.learning_s)}, and what it hears becomes normal."]
        if heard_s:
            parts.append(f"The {duration(heard_s)} that it has learned so far will be thrown away.")
        if models.version:
            parts.append(
                "The present model monitors meanwhile, and a sound that alerts and passes is left out."
            )
            if any(alert.severity == "alarm" for alert in self._incidents.of_kind("anomaly")):
                parts.append("If the sound of the open alarm goes on, it asks before it learns that sound.")
            parts += ["The new one forgets the sounds that were called normal."] * bool(models.version.normal)
        return Plan(" ".join(parts), models.relearn, needs_consent=bool(heard_s))

    def cancel_relearn(self) -> Plan:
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

    def finish_learning(self) -> Plan:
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
        if models.learner.obstacle(self._incidents.open.values()):
            effect += " An alert is open, and its sound may become normal too."
        if overruling := bool(models.model and models.learner.refusal):
            effect += " It takes over even if it would miss faults that the present model catches."
        return Plan(effect, partial(models.finish_learning, overruling), needs_consent=overruling)
