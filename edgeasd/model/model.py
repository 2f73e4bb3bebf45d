"""A trained model, and the one way in which it judges a window.

A window is scored as it was heard. If that score is raised, its bandwidth, speed and gain are undone in that
order, whatever is no fault is excused against one reference window, and it is scored once more.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile

import numpy as np

from edgeasd.audio.framing import Framing
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import Array, Window
from edgeasd.detectors.base import Fitted
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.features.common import RHYTHM, SPECTRUM
from edgeasd.features.prominence import PROMINENCE
from edgeasd.microphones.beamformer import Beamformer
from edgeasd.microphones.surroundings import Surroundings
from edgeasd.model.calibration import Calibration
from edgeasd.model.corrections import excuses
from edgeasd.model.corrections.accepted import AcceptedSound
from edgeasd.model.corrections.bandwidth import Bandwidth
from edgeasd.model.corrections.references import Comparison, Match, References
from edgeasd.model.corrections.speed import BEYOND, SAME_SPEED, Speeds, slowed
from edgeasd.model.examples import Example, extract
from edgeasd.model.faults import FaultNamer
from edgeasd.model.modes.duty_cycle import DutyCycle
from edgeasd.model.pipeline import Pipeline
from edgeasd.model.recipe import Recipe
from edgeasd.model.sounds import KnownSound, known_sounds
from edgeasd.model.summary import Summary

TYPICAL = 1 / 3
"""A score up to this needs no correction."""
LEVEL_DB = 3.0
"""A change of gain from this size is reported, and is undone without further proof."""
EXPLAINED = 0.7
"""A fault also makes a machine a little louder. So a smaller one must cut the score to this share."""


@dataclass(frozen=True)
class Verdict:
    score: float
    """0 is typical normal sound, and 1 the default threshold."""
    detectors: dict[str, float]
    by_time: Array | None
    """From the highest-scoring detector that can tell: its evidence for equal slices of the window."""
    example: Example
    """What was judged: at the gain that was heard, and with all other corrections made."""
    comparison: Comparison
    heard_hz: float
    """How much of `model.bandwidth.hz` the window holds. No band above it was judged."""
    undone_db: float = 0.0
    """The change of gain that was taken out before scoring."""
    undone_speed: float = 1.0
    """The ratio by which the sound was slowed before scoring. Its bands are too low by that ratio."""
    speed: float | None = None
    """As a share of the usual one; None if the machine's tones do not tell it."""
    changing_speed: bool = False
    noise: bool = False
    """Whether another microphone shows that all that is odd comes from the surroundings."""
    drowned: bool = False
    """Whether the surroundings are loud enough to hide a fault."""

    with_sounds: Example | None = None
    """The `example` before the sounds that were called normal were taken out of it, if any were."""

    @property
    def match(self) -> Match:
        return self.comparison.match

    @property
    def unexcused(self) -> Example:
        return self.with_sounds or self.example

    @property
    def sound(self) -> str:
        """The id of the known sound that it is most like."""
        return self.with_sounds.sound if self.with_sounds else self.match.sound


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

    def _part(self, name: str) -> Fitted:
        return self.states.get(part_key(name, self.calibration, self.machine), Fitted())

    def with_parts(self, parts: Mapping[str, Fitted]) -> "Model":
        """With these parts, by name, for its machine."""
        keyed = {part_key(name, self.calibration, self.machine): part for name, part in parts.items()}
        return replace(self, states={**self.states, **keyed})

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.recipe, self.states, self.machine)

    @cached_property
    def _accepted(self) -> list[AcceptedSound]:
        parts = takewhile(lambda part: part.arrays, (self._part(f"sound{index}-") for index in count()))
        return [AcceptedSound(part, self.recipe.judged_specs()) for part in parts]

    @cached_property
    def references(self) -> References:
        gains_db = np.asarray(self._part("accepted").arrays.get("gains_db", ())).tolist()
        return References(self._part("references"), self.recipe.judged_specs(), self._accepted, gains_db)

    @cached_property
    def sounds(self) -> list[KnownSound]:
        return known_sounds(self._part("sounds"))

    @cached_property
    def bandwidth(self) -> Bandwidth:
        return Bandwidth(self._part("bandwidth"), self.references)

    @cached_property
    def speeds(self) -> Speeds:
        return Speeds(
            self._part("speeds"), np.asarray(self._part("accepted").arrays.get("speeds", ())).tolist()
        )

    @cached_property
    def duty_cycle(self) -> DutyCycle:
        return DutyCycle(self._part("duty-cycle"))

    @cached_property
    def beamformer(self) -> Beamformer:
        """Only if it has a `layout`."""
        return Beamformer.from_arrays(self._part("beamformer").arrays)

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self._part("surroundings"), self.beamformer)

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
        """The sound that is scored: an array's beam, less what a reference microphone explains."""
        return self.beamformer(window) if self.layout else window

    def extract(self, window: Window) -> Example:
        return extract(self.listen(window), self.recipe.specs(), self.machine)

    def judge(self, example: Example, window: Window | None = None) -> Verdict:
        """A pure function. Without the example's `window`, a change of speed cannot be undone."""
        heard_hz = self.bandwidth.heard_hz(example)
        shift = self.speeds.measure(example.features.get(PROMINENCE), heard_hz)
        match = self.references.match(example, heard_hz)
        comparison = self.references.compare(example, match, heard_hz)
        verdict = heard = Verdict(*self._scores(example), example, comparison, heard_hz)
        if heard.score > TYPICAL or (self._accepted and heard.score > 0):
            if window and heard.score > TYPICAL and not (shift and shift.sure):
                shift = self.speeds.measure_roughly(example.features.get(PROMINENCE)) or shift
            moved = window and shift and heard.score > TYPICAL and abs(shift.ratio - 1) > SAME_SPEED
            slower = self._slowed(heard, window, shift.ratio) if moved and window and shift else heard
            verdict = self._corrected(heard, slower, sure=bool(slower is not heard and shift and shift.sure))
        # A speed far from the learned ones counts only once undoing it has made the spectrum fit. And where
        # two operating points show one speed, the peaks are resonances, which tell nothing.
        near = (
            shift
            and 1 / BEYOND < shift.ratio < BEYOND
            and (self.speeds.several or not self.references.blends)
        )
        if shift and (near or verdict.undone_speed != 1):
            verdict = replace(verdict, speed=shift.speed, example=replace(verdict.example, speed=shift.speed))
        if window and heard.score > TYPICAL and self.speeds.changes_in(window, heard_hz):
            verdict = replace(verdict, changing_speed=True)
        if self.layout and example.directions is not None and (verdict.score > TYPICAL or verdict.undone_db):
            blame = self._surroundings.blame(example.directions)
            verdict = replace(verdict, noise=blame.noise, drowned=blame.drowned)
        return verdict

    def _slowed(self, heard: Verdict, window: Window, ratio: float) -> Verdict:
        """With a change of speed undone, if the whole spectrum then fits better. It is not scored yet."""
        window, top_hz = slowed(window, ratio), heard.heard_hz / max(ratio, 1)
        match = self.references.match(Example({SPECTRUM: SPECTRUM(window)}), top_hz)
        if match.cost_db >= heard.match.cost_db:
            return heard
        features = dict(self.extract_to_judge(window).features)
        for spec, value in heard.example.features.items():
            if len(frames := features[spec]) != len(value):  # frames are spread over the window's own length
                features[spec] = frames[np.linspace(0, len(frames) - 1, len(value)).round().astype(int)]
        example = replace(heard.example, features=features)
        comparison = self.references.compare(example, match, top_hz)
        return replace(heard, example=example, comparison=comparison, undone_speed=ratio)

    def _corrected(self, heard: Verdict, slower: Verdict, sure: bool) -> Verdict:
        """Undo the gain, excuse what is no fault, and score what is left. `sure` is about the speed."""
        match, top_hz, window_s = (
            slower.match,
            heard.heard_hz / max(slower.undone_speed, 1),
            self.recipe.window_s,
        )
        example = slower.example.at_gain(-match.gain_db, window_s)
        reference = self.references.features(match.alike[0])
        accepted = [each for each in self._accepted if not (match.other_sound and each.broad)]
        sounds = {each: each.excuse(example, reference, slower.undone_speed) for each in accepted}
        found = list(filter(None, sounds.values()))
        if heard.score <= TYPICAL and not found:
            return heard
        if self.bandwidth.must_fill(example, top_hz):
            found.append(excuses.missing_bands(reference, top_hz))
        if match.toward:
            found.append(
                excuses.between(reference, self.references.features(match.toward[0]), match.toward[1])
            )
        if self.duty_cycle.pauses and self.duty_cycle.phase(Example(reference)).off:
            found.append(excuses.quieter_room(example, reference))
        if found:
            example = excuses.excused(example, reference, found)
            as_loud = example.at_gain(match.gain_db, window_s)
            present = list(filter(sounds.get, sounds))
            comparison = self.references.compare(as_loud, match, top_hz, present)
            before = replace(slower.example, sound=present[-1].id) if present else None
            slower = replace(slower, example=as_loud, comparison=comparison, with_sounds=before)
        # The detectors hear loudness, which helps them. So a rise stays in if it is part of a new sound.
        undone_db = match.gain_db if match.gain_db < 0 or slower.comparison.same_shape else 0.0
        if slower is heard and abs(undone_db) < 0.5:
            return heard
        score, detectors, by_time = self._scores(example if undone_db else slower.example)
        if not (sure or found or abs(undone_db) >= LEVEL_DB or score < EXPLAINED * heard.score):
            return heard
        if score >= heard.score:  # a correction that is true but imperfect must not make a window odd
            return slower
        return replace(slower, score=score, detectors=detectors, by_time=by_time, undone_db=undone_db)

    @cached_property
    def scored_specs(self) -> list[Feature]:
        """No detector reads the common `RHYTHM`, which would take a tenth of the time."""
        return [
            spec for spec in self.recipe.specs() if spec != RHYTHM or spec in self.recipe.features.values()
        ]

    def extract_to_judge(self, window: Window) -> Example:
        """Of what `listen` gave."""
        example = extract(window, self.scored_specs, self.machine)
        return replace(example, features={RHYTHM: self._no_rhythm, **example.features})

    @cached_property
    def _no_rhythm(self) -> Array:
        return np.full_like(self.references.features(0)[RHYTHM], -120)

    def score(self, example: Example) -> float:
        """Without any correction."""
        return self._scores(example)[0]

    def _scores(self, example: Example) -> tuple[float, dict[str, float], Array | None]:
        scores = self._pipeline.scores(example)
        fused, detectors = self.calibration.apply(self.recipe, scores, self.machine)
        timed = [name for name, score in scores.items() if score.by_time is not None]
        return fused, detectors, scores[max(timed, key=detectors.__getitem__)].by_time if timed else None
