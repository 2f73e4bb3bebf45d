"""The training sound, kept as a bounded collection of examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from edgeasd.audio.framing import Framing
from edgeasd.audio.hiss import plain_hiss
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.detectors.geometry import cover, squared_distances
from edgeasd.features.common import ENERGY, PEAKS, SPECTRUM
from edgeasd.kernels import beam
from edgeasd.microphones.aiming import Aiming
from edgeasd.microphones.beamformer import Beamformer, Steered
from edgeasd.model.examples import MONO, Example, by_machine, extract, stacked
from edgeasd.model.recipe import Recipe
from edgeasd.training import cleaning
from edgeasd.training.cleaning import Reason
from edgeasd.training.synthetic_faults import with_synthetic_faults
from edgeasd.wording import clock

MOST_OF_A_FAULT = 60
MOST_PINNED = 600
"""An hour and 40 minutes of 10 s windows. Past it the commonest of them go, so a model stays small."""
LEAST_ROOM = 16
LEAST_AUDIBLE = 3
HOSTS, HOSTS_SHARE = 4, 0.25
"""The most windows that synthetic faults are added to, and the share of the recipe's memory for them."""
HOST_SPACING = 2
LOUD_DB = 10.0
"""A window within this of the loudest so far is taken to hold the running machine."""
_KEPT_SHARE = 0.75


def _points(examples: Sequence[Example]) -> Array:
    return np.hstack([stacked(examples, SPECTRUM), stacked(examples, ENERGY)])


def set_aside(examples: Sequence[Example], window_s: float) -> dict[Example, Reason]:
    """The normal examples that a model is better off without."""
    reasons: dict[Example, Reason] = {}
    for rest in by_machine(e for e in examples if not e.label and not e.pinned).values():

        def drop(group: list[Example], mask: cleaning.Mask, reason: Reason) -> list[Example]:
            reasons.update((e, reason) for e, dropped in zip(group, mask, strict=True) if dropped)
            return [example for example in group if example not in reasons]

        rest = drop(rest, cleaning.repeated(stacked(rest, PEAKS)), "duplicate")
        starts_s = window_s * np.array([e.position for e in rest], float)
        drop(rest, cleaning.passing(stacked(rest, ENERGY), starts_s, window_s), "noise")
    return reasons


class Baseline:
    """The training sound, in the order heard, within the recipe's memory however long it grows.

    Thinning takes from the commonest sound, so a state that was heard for a minute in a day stays whole.
    To resume, pass the `examples` and `heard` of an earlier one.
    """

    def __init__(
        self, recipe: Recipe, examples: Iterable[Example] = (), heard: int = 0, layout: Layout | None = None
    ) -> None:
        self.recipe = recipe
        self.layout = layout
        """The array or reference microphone that it listens with."""
        self.aimings: dict[str, Aiming] = {}
        """By machine, if there is a layout."""
        if layout:
            beam.warm_up()
        self.examples = list(examples)
        normal = [example for example in self.examples if not example.label]
        self.heard = max(heard, len(normal), *(example.position + 1 for example in normal))
        """Usable windows of normal sound offered so far, kept or not."""
        self.unusable = 0
        """Windows that held no sound from a working microphone."""
        self.first_unusable = ""
        """Where the first of those was, and what was wrong."""
        self.dropped: Counter[Reason] = Counter()
        """Windows set aside while thinning."""
        self.recordings = len({example.recording for example in normal})
        self._last_recording = normal[-1].recording if normal else None
        self._loudest_dbfs = max((example.level_dbfs for example in normal), default=-np.inf)
        self._hosts = sorted({example.position for example in self.examples if example.synthetic})
        self._counts = Counter(map(_class_of, self.examples))

    @property
    def channel(self) -> int | None:
        """The channel that it has heard; None if that was mono sound, or not always the same one."""
        return _one_channel(self.examples)

    @property
    def only_hiss(self) -> bool:
        """Whether all that it has heard, but for a click or two, is a sound card's own noise."""
        hiss = Counter(example.hiss for example in self.examples if not example.label)
        return hiss[True] > LEAST_AUDIBLE > hiss[False]

    def framing(self, channel: int | None = None, machine: str = "") -> Framing:
        """How to cut the next recording. Unless the user names a `channel`, it keeps to the one so far."""
        if self.layout:
            return Framing(self.recipe.window_s, extra_channels=self.layout.channels)
        so_far = _one_channel(e for e in self.examples if e.machine == machine)
        return Framing(self.recipe.window_s, channel=channel, learned_channel=so_far)

    def add_window(self, window: Window, machine: str = "", label: str = "") -> None:
        aiming = self._aiming(window, machine, label)
        heard = aiming.beamformer(window) if aiming else window
        if heard.fault:
            self.unusable += 1
            place = f"{heard.source} at {clock(heard.offset_s)}".strip()
            self.first_unusable = self.first_unusable or f"{place}: {heard.fault}"
            return
        if not label and not (
            aiming and isinstance(heard, Steered) and aiming.hold(window, heard, self.heard)
        ):
            self._try_faults(heard, machine, self.heard)
        example = extract(heard, self.recipe.specs(), machine, label)
        self.add(replace(example, hiss=plain_hiss(heard.samples, RATE_HZ)))
        if aiming and aiming.due:
            self._aim(machine)

    def fault(self, window: Window, machine: str = "") -> str | None:
        """Why `add_window` would find this window unusable."""
        aiming = self._aiming(window, machine, "")
        return aiming.beamformer.fault(window) if aiming else window.fault

    def finish(self) -> None:
        """Aim each beam with what there is, since no more normal sound is coming."""
        for machine in self.aimings:
            self._aim(machine)

    def _aiming(self, window: Window, machine: str, label: str) -> Aiming | None:
        if not self.layout or window.fault:
            return None
        if label or machine not in self.aimings:
            self.finish()
        if machine not in self.aimings:
            unaimed = Beamformer.unaimed(self.layout, window.native_rate_hz, self.recipe.window_s)
            self.aimings[machine] = Aiming(unaimed, self.recipe.window_s)
        return self.aimings[machine]

    def _aim(self, machine: str) -> None:
        """If the beam moves, hear the held windows again, and forget the machine as the old beam heard it."""
        aiming = self.aimings[machine]
        if (again := aiming.aim()) is None:
            return
        normal = {e.position: e for e in self.examples if e.machine == machine and not e.label}
        least_db = aiming.least_db
        kept = {p: e for p, e in normal.items() if e.presence_db < least_db}
        self.examples = [e for e in self.examples if e.machine != machine or e.known_fault]
        self._hosts, self._loudest_dbfs = [], -np.inf
        for position, window in again:
            if not window.fault and position in normal:
                self._try_faults(window, machine, position)
                kept[position] = replace(extract(window, self.recipe.specs(), machine), position=position)
        self.examples += (kept[position] for position in sorted(kept))
        self._counts = Counter(map(_class_of, self.examples))

    def _try_faults(self, window: Window, machine: str, position: int) -> None:
        """Keep the features of a few loud windows with synthetic faults added, at ever longer intervals."""
        jumped = window.level_dbfs > self._loudest_dbfs + LOUD_DB
        self._loudest_dbfs = max(self._loudest_dbfs, window.level_dbfs)
        due = jumped or not self._hosts or position > HOST_SPACING * self._hosts[-1]
        if not due or window.level_dbfs < self._loudest_dbfs - LOUD_DB:
            return
        tried = [
            replace(extract(faulty, self.recipe.specs(), machine, kind), added_db=added_db)
            for kind, added_db, faulty in with_synthetic_faults(window)
        ]
        room = int(HOSTS_SHARE * self.recipe.baseline_mb * 1e6 / max(1, sum(map(_size, tried))))
        self._hosts = [*self._hosts, position][-min(max(room, 1), HOSTS) :]
        self.examples = [e for e in self.examples if not e.synthetic or e.position in self._hosts]
        self.examples += (replace(example, position=position, synthetic=True) for example in tried)

    def extend(self, examples: Sequence[Example]) -> None:
        """Add a later stretch of sound. Its windows keep their distances in time."""
        start = self.heard
        for example in examples:
            self.heard = max(self.heard, start + example.position)
            self.add(example)

    def add(self, example: Example) -> None:
        self.examples.append(replace(example, position=self.heard))
        self.heard += not example.label
        if not example.label and not example.pinned:
            self.recordings += example.recording != self._last_recording
            self._last_recording = example.recording
        kind = _class_of(example)
        self._counts[kind] += 1
        if example.label or example.pinned:
            room = MOST_OF_A_FAULT if example.label else MOST_PINNED
        else:
            room = max(LEAST_ROOM, int(self.recipe.baseline_mb * 1e6 / _size(example) / (1 + kind[3])))
        if self._counts[kind] > room:
            self._thin([e for e in self.examples if _class_of(e) == kind], int(_KEPT_SHARE * room))

    def _thin(self, examples: list[Example], room: int) -> None:
        # Passing noise is rare too, and would otherwise be what thinning keeps.
        aside = set_aside(examples, self.recipe.window_s)
        self.dropped.update(aside.values())
        groups = sorted(by_machine(e for e in examples if e not in aside).values(), key=len)
        outcome: dict[Example, Example | None] = dict.fromkeys(examples)
        for done, group in enumerate(groups):
            points, weights = _points(group), np.array([example.weight for example in group])
            kept = cover(points, max(LEAST_ROOM // 2, room // (len(groups) - done)), weights)
            room -= len(kept)
            gone = np.setdiff1d(np.arange(len(group)), kept)
            for start in range(0, len(gone), 1024):
                part = gone[start : start + 1024]
                np.add.at(
                    weights, kept[squared_distances(points[part], points[kept]).argmin(axis=1)], weights[part]
                )
            for i in kept:
                same = weights[i] == group[i].weight
                outcome[group[i]] = group[i] if same else replace(group[i], weight=float(weights[i]))
        self.examples = [left for e in self.examples if (left := outcome.get(e, e))]
        self._counts = Counter(map(_class_of, self.examples))


def _size(example: Example) -> int:
    return sum(value.nbytes for value in example.features.values())


def _one_channel(examples: Iterable[Example]) -> int | None:
    channels = {e.channel for e in examples if not e.label and not e.pinned} - {MONO}
    return channels.pop() if len(channels) == 1 else None


def _class_of(example: Example) -> tuple[str, bool, bool, bool]:
    """Each known fault, the pinned sound, what growth added and the rest have room of their own."""
    return example.label, example.pinned, example.synthetic, example.origin == "grown"
