"""JSON Schemas of all that crosses MQTT.

To write them: python -m edgeasd.outputs.mqtt.schemas docs/schemas
"""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import HealthEvent
from edgeasd.events.verdicts import UnitResult
from edgeasd.events.windows import WindowEvent
from edgeasd.state.control import Command, Reply
from edgeasd.state.day_scores import DayScores

PUBLISHED: dict[str, type[BaseModel]] = {
    "window": WindowEvent,
    "alert": AlertEvent,
    "health": HealthEvent,
    "reply": Reply,
    "scores": DayScores,
    "result": UnitResult,
}


def schemas() -> dict[str, str]:
    """The text of each file, by its name."""
    found = {"command": Command.model_json_schema()}
    for name, model in PUBLISHED.items():
        schema = found[name] = model.model_json_schema(mode="serialization")
        for part in (schema, *schema.get("$defs", {}).values()):  # every field is always sent
            if "properties" in part:
                part["required"] = list(part["properties"])
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.json": json.dumps(dialect | schema, indent=2) + "\n" for name, schema in found.items()}


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1], file).write_text(text)
