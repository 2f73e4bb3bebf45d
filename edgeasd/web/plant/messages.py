"""Reading a message from the broker. Whoever may publish there can send anything, so each is bounded."""

import json
import time
from typing import Any, TypeVar

from pydantic import BaseModel

from edgeasd.outputs.terminal import printable
from edgeasd.state.history import epoch_s

MAX_MESSAGE_BYTES = 32_768
MAX_ITEMS, MAX_CHARACTERS, MAX_DEPTH, MAX_NUMBER = 100, 600, 6, 1e11
Message = TypeVar("Message", bound=BaseModel)


def arrival_s(label: str, stored: bool) -> float:
    """A Pi's clock can be far off, so a message that has just been published counts as new."""
    if not 0 <= (sent_s := epoch_s(label)) < 2**37:
        raise ValueError("not a time")
    return min(sent_s, time.time()) if stored else time.time()


def parse(kind: type[Message], payload: bytes) -> Message:
    """Long text is cut short. Raises `ValueError` for anything else that is past a limit."""

    def bounded(value: Any, depth: int) -> Any:
        if isinstance(value, list | dict) and (len(value) > MAX_ITEMS or depth > MAX_DEPTH):
            raise ValueError("too much")
        if isinstance(value, dict):
            return {bounded(key, depth): bounded(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [bounded(item, depth + 1) for item in value]
        if isinstance(value, int | float) and not -MAX_NUMBER < value < MAX_NUMBER:
            raise ValueError("not a usable number")
        return printable(value[:MAX_CHARACTERS]) if isinstance(value, str) else value

    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError("too long")
    try:
        # Strictly, or a number could pass its limit as text.
        return kind.model_validate_json(json.dumps(bounded(json.loads(payload), 0)), strict=True)
    except RecursionError:
        raise ValueError("too deep") from None
