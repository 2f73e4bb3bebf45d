"""Which of several daemons with one name may publish its state under that name."""

import socket
from contextlib import suppress
from typing import Literal

from pydantic import Field

from edgeasd.events.base import Record

ANSWER_S = 0.4
REPEAT_S = 60.0
MAX_RIVALS = 10

Purpose = Literal["ask", "check", "tell", "leave"]


class Claim(Record):
    """What a daemon publishes on `claim`."""

    client_id: str = Field(max_length=64)
    host: str = Field(max_length=255)
    holds: bool = False
    """It publishes its state under this name."""
    purpose: Purpose
    """Every daemon answers an `ask`, and a `check`, which comes from `doctor` and claims nothing."""


class NameClaim:
    """The daemon that was there first keeps the name. Times are on the monotonic clock."""

    def __init__(self, client_id: str) -> None:
        self.holds = False
        self._client_id = client_id
        self._rivals: dict[str, tuple[Claim, float]] = {}
        """Each with the time at which it is taken to have gone."""
        self._decide_at = self._repeat_at = 0.0

    @property
    def rivals(self) -> list[str]:
        """Their hosts."""
        return sorted(claim.host for claim, _ in self._rivals.copy().values())

    @property
    def outranked(self) -> bool:
        return bool(self._rivals) and not self.holds

    def claim(self, purpose: Purpose) -> Claim:
        return Claim(client_id=self._client_id, host=socket.gethostname(), holds=self.holds, purpose=purpose)

    def ask(self, now: float) -> Claim:
        """Find out who else is there. A rival that does not answer is forgotten."""
        self._decide_at, self._repeat_at = now + ANSWER_S, now + REPEAT_S
        self._rivals = {id: (claim, now + 5 * ANSWER_S) for id, (claim, _) in self._rivals.items()}
        return self.claim("ask")

    def receive(self, payload: bytes, now: float) -> Claim | None:
        """The rival's claim, if that is what this is."""
        with suppress(ValueError):
            claim = Claim.model_validate_json(payload)
            if claim.purpose == "check":
                return claim
            if claim.client_id == self._client_id:
                return None
            self._rivals.pop(claim.client_id, None)
            if claim.purpose != "leave" and len(self._rivals) < MAX_RIVALS:
                self._rivals[claim.client_id] = (claim, now + 2.5 * REPEAT_S)
            return claim
        return None

    def decide(self, now: float) -> Claim | None:
        """Brings `holds` up to date, and returns a claim if one is due."""
        self._rivals = {id: rival for id, rival in self._rivals.items() if rival[1] > now}
        held, rank = self.holds, (not self.holds, self._client_id)
        if now >= self._decide_at:
            self.holds = all(rank < (not claim.holds, id) for id, (claim, _) in self._rivals.items())
        if now < self._repeat_at and not (held != self.holds and self._rivals):
            return None
        self._repeat_at = now + REPEAT_S
        return self.claim("tell")
