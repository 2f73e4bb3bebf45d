"""Whatever is heard, pressed and restarted, a lasting fault that nobody called normal is never `ok`."""

import os
import random
from contextlib import suppress

import pytest

from edgeasd.errors import EdgeasdError
from tests.service.in_process import cycling, steady

SEEDS = range(int(os.environ.get("EDGEASD_SEEDS", 2)))
STEPS = 20
LASTING_S = 16
FAULTS = ("knock", "whine")
SILENCES = ("off", "hiss")


class Shift:
    """A user and a machine that act at random, beside a plain account of what should count as normal."""

    def __init__(self, pump, pauses, seed):
        self.pump, self.random = pump, random.Random(seed)
        self.pauses = pauses
        self.raised_by = {}
        """The sound that each alert was about."""
        self.models = [(0, frozenset())]
        """As the user understands them: which learning each stems from, and the alerts called normal."""
        self.unmended = set()
        """Faults that were heard when the machine last ran."""

    def step(self):
        pick, alerts = self.random.choice, list(self.raised_by)
        taught = [id for id in alerts if id in self.taught]
        choices = [
            *[(self.hear, pick(["healthy", *FAULTS, *FAULTS, *SILENCES, "zeros"]))] * 8,
            *(
                [(self.normal, pick(self.pump.open or alerts)), (self.normal, pick(alerts))] * 2
                if alerts
                else []
            ),
            *([(self.undo, pick(taught))] * 2 if taught else []),
            *[(self.rollback,)] * (len(self.models) > 1),
            *[(self.press, pick(["mute", "unmute", "acknowledge", "relearn", "cancel-relearn"]))] * 2,
            *[(self.restart, pick([False, True]))] * 3,
            *[(self.repair_and_relearn,)] * (self.random.random() < 0.4),
        ]
        act, *arguments = pick(choices)
        print(act.__name__, *arguments)
        act(*arguments)

    @property
    def taught(self):
        return self.models[-1][1]

    def is_normal(self, sound):
        normal = {"healthy", *(self.raised_by[id] for id in self.taught)}
        # A quieter room is no fault, so a machine that may be silent may also be more silent.
        pauses = (self.pauses and self.models[-1][0] == 0) or normal & set(SILENCES)
        return sound in normal or (sound in SILENCES and pauses)

    def hear(self, sound):
        health = self.pump.hear(sound, LASTING_S)
        self.raised_by = dict.fromkeys(self.pump.open, sound) | self.raised_by
        if sound == "healthy" or sound in FAULTS:
            self.unmended = set() if self.is_normal(sound) else {sound}
        if not all(map(self.is_normal, [sound, *self.unmended])):
            assert health.alerts and not health.ok
        if sound == "healthy":
            self.settle()

    def settle(self):
        """Healthy sound ends every alert. After a loose cable, that takes up to five minutes."""
        for _ in range(20 if self.pump.health.state == "microphone_fault" else 1):
            if self.pump.open:
                self.pump.hear("healthy", LASTING_S)
        assert not self.pump.open and self.pump.health.ok == (self.pump.health.muted_s is None)

    def normal(self, id):
        if self.pump.history.incident(id).raised.kind == "microphone":
            with pytest.raises(EdgeasdError, match="microphone"):
                self.pump.do("normal", id=id)
            return
        self.pump.do("normal", id=id)
        assert id not in self.pump.open and not self.pump.health.problems
        if id not in self.taught:
            self.models.append((self.models[-1][0], self.taught | {id}))
        self.unmended.discard(self.raised_by[id])

    def undo(self, id):
        self.pump.do("undo", id=id)
        learning, rest = self.models[-1][0], self.taught - {id}
        self.models = [each for each in self.models if each[0] != learning or each[1] < rest]
        self.models.append((learning, rest))
        self.hear(self.raised_by[id])

    def rollback(self):
        self.pump.do("rollback")
        self.models.pop()
        self.unmended = set()

    def repair_and_relearn(self):
        self.hear("healthy")
        self.pump.do("relearn", confirm=True)
        self.pump.hear("healthy", 70)
        self.pump.do("finish-learning")
        self.models.append((len(self.pump.status.versions), frozenset()))
        self.unmended = set()

    def press(self, command):
        with suppress(EdgeasdError):
            self.pump.do(command)

    def restart(self, killed):
        before = self.pump.open
        self.pump.restart(killed)
        assert self.pump.open == before and not self.pump.health.ok
        assert {each.raised.id for each in self.pump.history.incidents() if each.normal} == self.taught


@pytest.mark.parametrize("seed", SEEDS)
def test_healthy_means_healthy(site, seed):
    pauses = bool(seed % 2)
    shift = Shift(site(cycling() if pauses else steady(), learning={"hours": 1}), pauses, seed)
    for _ in range(STEPS):
        shift.step()
