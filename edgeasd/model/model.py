"""A trained model, and its verdict on a window."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgeasd.audio.framing import Framing
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import Array, Window
from edgeasd.detectors.base import Fitted
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.features.common import RHYTHM
from edgeasd.features.rhythm import CARRIERS, EDGES_HZ
from edgeasd.features.wideband import TOPS_HZ
from edgeasd.microphones.beamformer import Beamformer
from edgeasd.microphones.surroundings import Surroundings
from edgeasd.model.calibration import Calibration
from edgeasd.model.corrections.accepted import AcceptedSound, load_sound
from edgeasd.model.corrections.bandwidth import Bandwidth
from edgeasd.model.corrections.operating_points import OperatingPoints
from edgeasd.model.corrections.profile import Comparison, Profile
from edgeasd.model.corrections.speed import BEYOND, Speeds, slowed
from edgeasd.model.examples import Example, extract
from edgeasd.model.faults import FaultNamer
from edgeasd.model.modes.duty_cycle import DutyCycle
from edgeasd.model.pipeline import Pipeline
from edgeasd.model.recipe import Recipe
from edgeasd.model.summary import Summary

TYPICAL = 1 / 3
"""A score up to this stands as it is, whatever the gain."""
LEAST_GAIN_DB, SURE_GAIN_DB = 0.5, 3.0
EXPLAINED = 0.7
"""A gain between those two is undone only if the score then falls to this share."""
_NO_RHYTHM = np.full(CARRIERS * (len(EDGES_HZ) - 1), -120, np.float32)


@dataclass(frozen=True)
class Verdict:
    score: float
    """0 is typical normal sound, and 1 the default threshold."""
    detectors: dict[str, float]
    comparison: Comparison
    undone_db: float
    """The change of gain that was taken out before scoring."""
    heard_hz: float
    """How much of `model.bandwidth.hz` the window holds. No band above it was judged."""
    change_db: Array
    spread_db: Array
    """As in `comparison`, for all bands of `Wideband`. One that was not judged has an infinite spread."""
    by_time: Array | None = None
    """From the highest-scoring detector that can tell: its evidence for equal slices of the window."""
    blend_db: float | None = None
    """If it was judged between two learned operating points: how far it is from their blend."""
    speed: float | None = None
    """As a share of the usual one; None if the machine's tones do not tell it."""
    undone_speed: float = 1.0
    """The ratio by which the sound was slowed before scoring, and its bands are therefore too low."""
    changing_speed: bool = False
    noise: bool = False
    """Another microphone shows that all that is odd comes from the surroundings."""
    drowned: bool = False
    """And they are so loud that a fault would be missed."""


def _explains_better(undone: Verdict, verdict: Verdict) -> bool:
    """A fault's tone can look like one of the machine's, moved. A true speed makes all bands fit."""
    if verdict.blend_db:  # the closer account of the sound, which then hides less
        return undone.comparison.misfit_db < verdict.blend_db
    closer = undone.comparison.misfit_db / max(verdict.comparison.misfit_db, 1e-6)
    return (undone.score < EXPLAINED * verdict.score and closer < 1) or (
        undone.score < verdict.score and closer < EXPLAINED
    )


def part_key(part: str, calibration: Calibration, machine: str) -> str:
    """The name of a part that is fitted for each machine. No stage's name starts like this."""
    return f"_{part}{sorted(calibration.scales).index(machine)}"


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that affects a score. `dataclasses.replace(model, machine=...)` picks from a pool."""

    recipe: Recipe
    states: Mapping[str, Fitted]
    calibration: Calibration
    summary: Summary
    machine: str = ""

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.recipe, self.states, self.machine)

    @cached_property
    def _specs(self) -> list[Feature]:
        return self.recipe.specs()

    @cached_property
    def _scored_specs(self) -> list[Feature]:
        return [spec for spec in self._specs if spec != RHYTHM or spec in self.recipe.features.values()]

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.states[part_key("profile", self.calibration, self.machine)])

    @cached_property
    def bandwidth(self) -> Bandwidth:
        return Bandwidth(self.recipe, self.states.get(part_key("bandwidth", self.calibration, self.machine)))

    @cached_property
    def duty_cycle(self) -> DutyCycle:
        return DutyCycle(self.states[part_key("duty-cycle", self.calibration, self.machine)])

    @cached_property
    def speeds(self) -> Speeds:
        return Speeds(self.states.get(part_key("speeds", self.calibration, self.machine)))

    @cached_property
    def _points(self) -> OperatingPoints:
        return OperatingPoints(
            self.states.get(part_key("points", self.calibration, self.machine)), self.recipe.specs()
        )

    @cached_property
    def _accepted(self) -> list[AcceptedSound]:
        prefix = part_key("accepted", self.calibration, self.machine) + "-"
        return [load_sound(f, self._specs) for key, f in self.states.items() if key.startswith(prefix)]

    @cached_property
    def beamformer(self) -> Beamformer:
        """Only if it has a `layout`."""
        return Beamformer.from_arrays(
            self.states[part_key("beamformer", self.calibration, self.machine)].arrays
        )

    @cached_property
    def _surroundings(self) -> Surroundings:
        state = self.states[part_key("surroundings", self.calibration, self.machine)]
        return Surroundings(state, self.beamformer)

    @cached_property
    def faults(self) -> FaultNamer:
        return FaultNamer(self.recipe, self.states)

    @property
    def channel(self) -> int | None:
        """None if it learned from mono sound."""
        return self.summary.channel

    @property
    def layout(self) -> Layout | None:
        """None if it listens with one microphone."""
        return self.summary.layout

    def framing(
        self, hop_s: float | None = None, channel: int | None = None, tail_s: float | None = None
    ) -> Framing:
        """How to cut sound for this model. `channel` is one that the user has named in place of its own."""
        if self.layout and channel is not None and channel not in self.layout.machine:
            raise EdgeasdError(f"this model listens with {self.layout}, and cannot score channel {channel}")
        extra = self.layout.channels if self.layout else ()
        return Framing(self.recipe.window_s, hop_s, channel, self.channel, extra, tail_s)

    def listen(self, window: Window) -> Window:
        """What is scored: an array's beam, less what a reference explains. It can bring a fault to light."""
        return self.beamformer(window) if self.layout else window

    def extract(self, window: Window) -> Example:
        return extract(self.listen(window), self.recipe.specs(), self.machine)

    def score_window(self, window: Window) -> tuple[Example, Verdict]:
        """The one way to score a window, and a pure function of it. Gives the example that was scored."""
        window = self.listen(window)
        example = self._for_scoring(window)
        verdict = self.judge(example)
        if verdict.score > TYPICAL and self.speeds.changes_in(window):
            verdict = replace(verdict, changing_speed=True)
        if not (speed := self.speeds.of(example)):
            return example, verdict
        example, changes = replace(example, speed=speed), self.speeds.changes(speed)
        # Where several operating points show one speed, the peaks are resonances and tell nothing.
        unknown = self._points and self.speeds.highest / self.speeds.lowest < BEYOND
        # A speed that the model has not heard counts only once undoing it has borne it out.
        if not unknown and self.speeds.was_learned(speed):
            verdict = replace(verdict, speed=speed)
        for ratio in changes:
            if verdict.noise or (verdict.score <= TYPICAL and not verdict.blend_db):
                break
            undone = replace(example, features=self._for_scoring(slowed(window, ratio)).features)
            if _explains_better(other := self.judge(undone), verdict):
                example, heard_hz = undone, max(verdict.heard_hz, other.heard_hz)
                verdict = replace(
                    other,
                    heard_hz=heard_hz,
                    speed=speed,
                    undone_speed=ratio,
                    changing_speed=verdict.changing_speed,
                )
        return example, verdict

    def _for_scoring(self, window: Window) -> Example:
        """Only training reads the common `RHYTHM`, which would take a tenth of the time."""
        example = extract(window, self._scored_specs, self.machine)
        return replace(example, features={RHYTHM: _NO_RHYTHM, **example.features})

    def judge(self, example: Example) -> Verdict:
        """The part of `hear` that needs no samples: all but undoing a change of speed."""
        heard_hz = self.bandwidth.heard_hz(example)
        verdict = self._at_best_gain(example, heard_hz)
        room = self.duty_cycle.refilled(example, self._specs) if verdict.score > TYPICAL else None
        if room and (refilled := self._at_best_gain(room, heard_hz)).score < verdict.score:
            # The explanation, and whether anything has grown, stay those of the sound itself.
            verdict, example = replace(verdict, score=refilled.score, detectors=refilled.detectors), room
        moved = self._points.at_nearest(example) if verdict.score > TYPICAL else None
        if moved and (between := self._at_best_gain(moved[0], heard_hz)).score < verdict.score:
            verdict, example = replace(between, blend_db=moved[1]), moved[0]
        for sound in self._accepted:
            rest = sound.removed_from(example) if verdict.score > 0 else None
            if rest and (without := self._at_best_gain(rest, heard_hz)).score < verdict.score:
                rhythm_db = np.maximum(without.comparison.rhythm_db, sound.rhythm_db)
                verdict = replace(without, comparison=replace(without.comparison, rhythm_db=rhythm_db))
                example = rest
        if self.layout and example.directions is not None and (verdict.score > TYPICAL or verdict.undone_db):
            blame = self._surroundings.blame(example.directions)
            return replace(verdict, noise=blame.noise, drowned=blame.drowned)
        return verdict

    def _at_best_gain(self, example: Example, heard_hz: float) -> Verdict:
        comparison = self.profile.compare(self.bandwidth.fill(example, heard_hz))
        verdict = self._verdict(example, heard_hz, comparison, 0.0)
        gain_db = comparison.gain_db
        if verdict.score <= TYPICAL or abs(gain_db) < LEAST_GAIN_DB:
            return verdict
        if gain_db > 0 and comparison.misfit_db > self.profile.most_misfit_db:
            return verdict
        # The detectors hear loudness, which helps them. A mere change of gain is taken out here instead.
        levelled = self._verdict(example, heard_hz, comparison, gain_db)
        # A fault also makes the sound a little louder, and must not be let off for that.
        share = 1 if abs(gain_db) >= SURE_GAIN_DB else EXPLAINED
        return levelled if levelled.score < share * verdict.score else verdict

    def _verdict(
        self, example: Example, heard_hz: float, comparison: Comparison, undone_db: float
    ) -> Verdict:
        if undone_db:
            example = example.at_gain(-undone_db, self.recipe.window_s)
        example = self.bandwidth.fill(example, heard_hz)
        scores = self._pipeline.scores(example)
        fused, detectors = self.calibration.apply(self.recipe, scores, self.machine)
        ranked = sorted(detectors, key=lambda name: -detectors[name])
        by_time = next((scores[name].by_time for name in ranked if scores[name].by_time is not None), None)
        # An allowance brings a score toward typical sound, and never past it.
        score = max(fused - self.profile.allowance(example), min(fused, fused / 100))
        treble = self.bandwidth.treble(example, heard_hz)
        judged = np.count_nonzero(heard_hz >= TOPS_HZ)
        change_db, spread_db = np.zeros(len(TOPS_HZ), np.float32), np.full(len(TOPS_HZ), np.inf, np.float32)
        change_db[:judged] = np.append(comparison.change_db, treble.change_db + undone_db)[:judged]
        spread_db[:judged] = np.append(comparison.spread_db, treble.spread_db)[:judged]
        return Verdict(score, detectors, comparison, undone_db, heard_hz, change_db, spread_db, by_time)
