"""All that replaces the model: learning, feedback, a rollback and a model put there by hand."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgeasd.audio.layout import Layout
from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.recipe import Recipe, check_trainable, load_recipe, recipe_names
from edgeasd.monitor.incidents import Incidents
from edgeasd.service.config import Config
from edgeasd.service.learning.grower import Grower
from edgeasd.service.learning.jobs import Job, JobRunner, Outcome
from edgeasd.service.learning.learner import PROGRESS, Learner, begun, forget, learning_s
from edgeasd.service.learning.model_in_use import ModelInUse
from edgeasd.state.folder import StateFolder
from edgeasd.state.versions import Version
from edgeasd.training.faintest import losses
from edgeasd.wording import listed

PREVIEW = "provisional"
REASONS = {
    "add": "More sound was added with learn.",
    "normal": "Alert {} was called normal.",
    "settle": "More of the sound of alert {} was learned.",
    "undo": "Alert {} was undone.",
    "forget": "The sound {} was taken out.",
    "grow": "Grown with the sound of the last days.",
}
WORN = "The machine has slowly changed since commissioning, so what was learned of that change was taken out."

log = logging.getLogger(__name__)


class ModelManager:
    """A method that raises `EdgeasdError` has left the model as it was."""

    def __init__(
        self,
        state: StateFolder,
        folder: Path,
        config: Config,
        incidents: Incidents,
        sound_of: Callable[[str], list[Example]],
    ) -> None:
        self._incidents, self._sound_of = incidents, sound_of
        self.learner: Learner | None = None
        self.preview: Model | None = None
        """The provisional model, during the first learning."""
        self.error: str | None = None
        """Why the last feedback was not learned."""
        self._state = state
        self._folder = folder
        self._settings = settings = config.learning
        self._audio = config.audio
        self._keep_sound = config.storage.recordings
        self._runner = JobRunner(state, folder)
        self._in_use = ModelInUse(state, folder, first_is_due=bool(self.job))
        self.versions = self._in_use.versions
        self._first_recipe = (
            self.model.recipe if self.model else load_recipe(settings.recipe, settings.window_s)
        )
        if not self.model:
            check_trainable(self.recipe)
        if self._in_use.replaced_while_stopped:
            self.cancel_learning()
            self.cancel_job()
        self._resume_learning()
        if not self.model:
            with suppress(EdgeasdError):
                self.preview = store.load_model(state.learning / PREVIEW)
        self.growth = Grower(state.growing, folder, settings)
        self.growth.start(self.model, self.version)

    @property
    def model(self) -> Model | None:
        return self._in_use.model

    @property
    def version(self) -> Version | None:
        return self.versions.current

    @property
    def recipe(self) -> Recipe:
        return self.model.recipe if self.model else self._first_recipe

    @property
    def layout(self) -> Layout | None:
        """To learn with: the model's microphones, unless the settings name any."""
        named = self._audio.layout or self._audio.channel is not None
        return self.model.layout if self.model and not named else self._audio.layout

    @property
    def job(self) -> Job | None:
        """One that a user asked for."""
        return None if self._runner.job is None or self._runner.job.automatic else self._runner.job

    @property
    def adding(self) -> bool:
        """What is heard now is being added to the model."""
        return self.learner.adds if self.learner else bool(self.job and self.job.kind == "add")

    @property
    def training(self) -> bool:
        return self._runner.job is not None

    @property
    def revision(self) -> str:
        """Differs whenever a command about the model could mean something else."""
        parts = (self.version and self.version.model_id, self.learner and self.learner.id, self.job)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]

    @property
    def learning_s(self) -> float:
        return learning_s(self.recipe, self._settings)

    def problems(self) -> list[str]:
        learning = [self.learner.error, self.learner.refusal] if self.learner else []
        if self.model and self.model.layout != self.layout and not (self.learner or self.job):
            learned, named = (layout or "one microphone" for layout in (self.model.layout, self.layout))
            learning = [f"The settings name {named}, but the model listens with {learned} until you relearn."]
        return list(filter(None, [*learning, self.error, self._in_use.error]))

    def _new_learner(self, recipe: Recipe, adds_s: float | None = None) -> Learner:
        """One that adds to the model is given the sound of the model's own beam."""
        layout = None if adds_s else self.layout
        return Learner(self._state.learning, recipe, self._settings, layout, self._keep_sound, adds_s)

    def _present_recipe(self) -> Recipe:
        """This release's form of a shipped recipe, unless faults or machines are stored in the old form."""
        model, recipe = self.model, self.recipe
        if model and recipe.name in recipe_names() and not model.faults.known and not model.machine:
            return load_recipe(recipe.name, recipe.window_s)
        return recipe

    def _resume_learning(self) -> None:
        """Learning that an earlier release began goes on with the features that it has gathered."""
        if (self.job and self.job.from_learner) or (
            self.model and not (self._state.learning / PROGRESS).exists()
        ):
            return
        progress, wanted, recipe = begun(self._state.learning), self.recipe, self._present_recipe()
        if progress and progress.adds_s and self.model:
            self.learner = self._new_learner(wanted, progress.adds_s)
            return
        if progress and progress.recipe.name == wanted.name and wanted.name in recipe_names():
            recipe = progress.recipe if progress.recipe.window_s == wanted.window_s else recipe
        self.learner = self._new_learner(recipe)

    def poll(self) -> Job | None:
        """Move things on, and return a job that is now done."""
        self._follow_alerts()
        if self._in_use.reload():
            log.info("the model that was put into %s has taken over", self._folder)
            self.cancel_learning()
            self.cancel_job()
            self.growth.start(self.model, self.version)
            return None
        learner, alerts = self.learner, self._incidents.open.values()
        try:
            if learner and learner.done and not self.job and not learner.obstacle(alerts):
                self.finish_learning()
            elif job := self._runner.job:
                if (notes := self._runner.poll()) is not None:
                    self._install(job, notes)
                    return job
            elif learner:
                if not self.model and not self.preview and learner.take_preview():
                    self._runner.begin(Job(kind="preview"))
            elif due := self.growth.due(alerted=any(alert.score is not None for alert in alerts)):
                self._runner.begin(*due, self.recipe.specs())
        except (EdgeasdError, OSError) as error:
            self._failed(str(error))
        return None

    def _follow_alerts(self) -> None:
        if self.learner and (self.model or self.preview):
            about_sound = [alert.id for alert in self._incidents.open.values() if alert.score is not None]
            self.learner.follow(about_sound, self.version.normal if self.version else self.learner.normal)

    def _install(self, job: Job, notes: str) -> None:
        candidate, old, before = self._runner.candidate, self.version, self.model
        if job.kind == "preview":
            store.copy_model(candidate, self._state.learning / PREVIEW)
            self.preview = store.load_model(candidate)
        elif job.kind == "learn" or not old or not before:
            self._in_use.install(candidate, "Learned afresh." if old else "Learned on site.", None, ())
        elif store.has_model(candidate):
            normal = [id for id in old.normal if id not in job.alerts or job.kind == "settle"]
            reason = REASONS[job.kind].format(", ".join(id[:8] for id in job.alerts))
            reason = WORN if job.kind == "grow" and self._runner.outcome().worn else reason
            with store.verified(candidate) as manifest:
                if lost := losses(before.summary.faintest, manifest.summary.faintest):
                    reason += f" A faint {listed([*lost])} like that sound is no longer caught."
            normal += job.alerts * (job.kind == "normal")
            self._in_use.install(candidate, reason, old.origin, normal, job.kind)
        if notes:
            log.info(
                "a %s model has taken over. %s", "provisional" if job.kind == "preview" else "new", notes
            )
        if job.from_learner:
            self.cancel_learning()
        self.growth.start(self.model, self.version)
        if job.kind == "grow":
            self.growth.mark_judged(self._runner.outcome())
        elif job.kind in ("undo", "forget"):
            self.growth.discard()
        elif job.kind == "normal" and before:
            self.growth.settle(job.alerts[0], self._sound_of(job.alerts[0]), before)
        self.cancel_job()

    def _failed(self, cause: str) -> None:
        job = self._runner.job
        self.cancel_job()
        if job.automatic if job else not (self.learner and self.learner.done):
            log.warning("nothing more was learned for now: %s", cause)
            self.growth.mark_judged(Outcome())
            return
        learning = not job or job.from_learner
        outcome = "learning goes on" if learning else "the present model stays"
        log.error("%s", problem := f"Training failed, so {outcome}: {cause.rstrip('.')}.")
        if learning and not self.learner:
            self._resume_learning()
        if learning and self.learner:
            self.learner.refuse(problem)
        else:
            self.error = problem

    def check_free(self) -> None:
        """Raises unless a model could be trained now."""
        if self.job:
            raise EdgeasdError("a model is being trained; try again when it has taken over")
        store.check_destination(self._folder)
        check_trainable(self.recipe)

    def finish_learning(self, even_if_deafer: bool = False) -> None:
        assert self.learner
        self.check_free()
        self.learner.baseline.finish()
        if not self.learner.save():
            raise EdgeasdError(self.learner.error)
        alarms = [alert.id for alert in self._incidents.of_kind("anomaly") if alert.severity == "alarm"]
        job = Job(
            kind="add" if self.learner.adds else "learn",
            alerts=[id for id in alarms if id in self.learner.earlier and not self.learner.adds],
            relearning=bool(self.model) and not self.learner.adds,
            normal=self.version.normal if self.version else [],
            even_if_deafer=even_if_deafer,
        )
        self._begin(job, self.learner.baseline.recipe)
        self.learner = self.error = None  # the learner's memory is needed for training

    def retrain(self, job: Job) -> None:
        """Learn or forget the sound of the job's alert."""
        self._begin(job, self.recipe)
        self.error = None

    def _begin(self, job: Job, recipe: Recipe) -> None:
        ids = job.alerts if job.kind in ("learn", "normal") and recipe.specs() == self.recipe.specs() else []
        sound = [replace(example, recording=id) for id in ids for example in self._sound_of(id)]
        self._runner.begin(job, sound, recipe.specs())

    def relearn(self, adds_s: float | None = None) -> None:
        """Afresh, or adding so much sound to the model in use."""
        recipe = self.recipe if adds_s else self._present_recipe()
        self.cancel_job()
        self.cancel_learning()
        self.learner = self._new_learner(recipe, adds_s)
        self._follow_alerts()
        self.learner.save()

    def switch(self, version: Version) -> None:
        """Relearning goes on, unless the version hears other features."""
        self._in_use.switch(version)
        self.cancel_job()
        self.growth.start(self.model, self.version)
        self.growth.discard()
        if self.learner and self.learner.baseline.recipe != self.recipe:
            self.learner.save()
            self._resume_learning()
        self.error = None

    def cancel_learning(self) -> None:
        self.learner = self.error = self.preview = None
        forget(self._state.learning)

    def cancel_job(self) -> None:
        self._runner.end()

    def stop(self) -> None:
        """A job stays on disk, and the next start takes it up."""
        self._runner.interrupt()
