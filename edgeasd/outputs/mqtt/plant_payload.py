"""Finding one value in what a controller or a gateway publishes."""

import json
from typing import Any

from edgeasd.outputs.mqtt.settings import PlantTopic
from edgeasd.plant.values import check_quality

TAG_KEYS = ("id", "tag", "name")
QUALITY_KEYS = ("q", "quality", "Quality")


def _tag_of(entry: object) -> str | None:
    return (
        next((str(entry[key]) for key in TAG_KEYS if key in entry), None) if isinstance(entry, dict) else None
    )


class PayloadReader:
    """A key may be a path such as `motor.speed`. In a list of tags, `tag` picks the entry."""

    def __init__(self, source: PlantTopic) -> None:
        self._key = source.key
        self._tag = source.tag
        self._tags_seen: dict[int, str] = {}
        """By the step of the path: the first tag that stood at that position in a list."""
        self._positions_vary = False

    @property
    def wanted(self) -> str:
        return f"the key '{self._key}'" + f" for the tag '{self._tag}'" * bool(self._tag)

    def read(self, payload: bytes) -> object:
        """Raises `KeyError` for a message about something else, and `ValueError` for one that is no use."""
        text = payload.decode("utf-8-sig", errors="replace").strip("\0 \t\r\n")
        if self._key is None and not text.startswith("{"):
            return text.strip('"')
        if self._key is None:
            raise ValueError("it is a JSON object, and the config names no key")
        try:
            data: Any = json.loads(text)
        except (ValueError, RecursionError):
            raise ValueError(f"it is not JSON, so it has no key '{self._key}'") from None
        path = [self._key] if isinstance(data, dict) and self._key in data else self._key.split(".")
        try:
            holders = self._follow(data, path)
        except (LookupError, TypeError, ValueError):
            raise KeyError(self._key) from None
        if self._positions_vary:
            raise ValueError(f"'{self._key}' holds different tags in different messages; name one with 'tag'")
        *_, holder, value = holders
        for key in QUALITY_KEYS:
            if isinstance(holder, dict) and key in holder and key != path[-1]:
                check_quality(holder[key])
        return value

    def _follow(self, data: Any, path: list[str]) -> list[Any]:
        """All that the path leads through, up to the value."""
        found = [data]
        for step, part in enumerate(path):
            if not isinstance(data := found[-1], list):
                found.append(data[part])
            elif self._tag and any(map(_tag_of, data)):
                # A gateway may send several samples of a tag at once, the newest last.
                entry = [each for each in data if _tag_of(each) == self._tag][-1]
                found += [entry] if part.isdigit() else [entry, entry[part]]
            else:
                found.append(data[int(part)])
                if tag := _tag_of(found[-1]):
                    self._positions_vary |= self._tags_seen.setdefault(step, tag) != tag
        if self._tag and self._tag not in map(_tag_of, found):
            raise KeyError(self._tag)
        return found
