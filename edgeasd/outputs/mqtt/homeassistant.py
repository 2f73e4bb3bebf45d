"""The discovery message by which Home Assistant finds a machine as one device."""

import hashlib
import json
import re
from typing import Any, get_args

from edgeasd import __version__
from edgeasd.events.health import HealthState
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics

EXPIRE_S = 180
"""Health is published every minute. Without it for this long, what is shown of it becomes unavailable."""
BUTTONS = {
    "mute": "Mute for an hour",
    "unmute": "Unmute",
    "acknowledge": "Acknowledge",
    "normal": "This was normal",
    "undo": "Undo marking as normal",
    "relearn": "Relearn",
    "cancel-relearn": "Cancel relearning",
    "finish-learning": "Finish learning",
    "rollback": "Roll back the model",
}
ANNOUNCED = "value_json.alerts | rejectattr('withheld')"

Component = dict[str, Any]


def device_id(topics: Topics) -> str:
    """Only letters, digits, `_` and `-` are allowed, and two machines must not share an id."""
    name = topics.name if topics.prefix == "edgeasd" else f"{topics.prefix}/{topics.name}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"edgeasd_{plain}" + f"_{hashlib.sha256(name.encode()).hexdigest()[:6]}" * (plain != name)


def _template(expression: str) -> str:
    return f"{{{{ {expression} }}}}"


def _entity(
    platform: str, title: str, topic: str, value: str, attributes: str = "", **more: Any
) -> Component:
    if attributes:
        more |= {
            "json_attributes_topic": topic,
            "json_attributes_template": _template(f"{attributes} | tojson"),
        }
    return {
        "platform": platform,
        "name": title,
        "state_topic": topic,
        "value_template": _template(value),
    } | more


def _from_health(topic: str) -> dict[str, Component]:
    def entity(platform: str, title: str, value: str, attributes: str = "", **more: Any) -> Component:
        return _entity(platform, title, topic, value, attributes, expire_after=EXPIRE_S, **more)

    return {
        # Deafness is a problem too; while there is no verdict to give, the sensor is unknown.
        "problem": entity(
            "binary_sensor",
            "Problem",
            f"'ON' if {ANNOUNCED} | list else 'OFF' if value_json.ok else 'None'",
            "{'message': value_json.message}",
            device_class="problem",
        ),
        "severity": entity(
            "sensor",
            "Severity",
            f"{ANNOUNCED} | map(attribute='severity') | sort | first "
            "| default('ok' if value_json.ok else 'None')",
            device_class="enum",
            options=["ok", "warning", "alarm"],
        ),
        "trend": entity(
            "sensor",
            "Trend",
            "value_json.trend.score if value_json.trend else 'None'",
            "(value_json.trend or {})",
            state_class="measurement",
            suggested_display_precision=2,
        ),
        "level": entity(
            "sensor",
            "Level",
            "value_json.level_dbfs",
            state_class="measurement",
            unit_of_measurement="dBFS",
            suggested_display_precision=1,
        ),
        "state": entity(
            "sensor", "State", "value_json.state", device_class="enum", options=get_args(HealthState)
        ),
        "microphone": entity(
            "binary_sensor",
            "Microphone",
            "{'microphone_fault': 'ON', 'starting': 'None', 'offline': 'None'}.get(value_json.state, 'OFF')",
            device_class="problem",
        ),
        "service": entity(
            "binary_sensor",
            "Service",
            "'ON' if value_json.problems else 'OFF'",
            "{'problems': value_json.problems}",
            device_class="problem",
        ),
    }


def _from_events(topics: Topics) -> dict[str, Component]:
    judging = "'online' if value_json.state in ['monitoring', 'relearning', 'muted'] else 'offline'"
    return {
        "score": _entity(
            "sensor",
            "Score",
            topics.of("state"),
            "value_json.score if value else 'None'",
            state_class="measurement",
            suggested_display_precision=2,
            availability=[
                {"topic": topics.of("availability")},
                {"topic": topics.of("health"), "value_template": _template(judging)},
            ],
            availability_mode="all",
            expire_after=300,
        ),
        # Problem stays on when a second alert follows the first; this fires for each.
        "alert": _entity(
            "event",
            "Alert",
            topics.of("alert"),
            "{'event_type': value_json.severity if value_json.status == 'raised' else 'cleared', "
            "'id': value_json.id, 'kind': value_json.kind, 'message': value_json.message} | tojson",
            event_types=["warning", "alarm", "cleared"],
        ),
    }


def _controls(topics: Topics) -> dict[str, Component]:
    buttons = {
        command.replace("-", "_"): {
            "platform": "button",
            "name": title,
            "command_topic": topics.of("command"),
            "payload_press": command,
        }
        for command, title in BUTTONS.items()
    }
    # A state has at most 255 characters.
    answer = "(('' if value_json.ok else 'Refused: ') ~ value_json.message)[:255]"
    return buttons | {
        "reply": _entity("sensor", "Last command", topics.of("reply"), answer, force_update=True)
    }


def discovery(topics: Topics, settings: MqttSettings, location: str | None, page: str | None) -> Message:
    """With discovery off it is empty, which removes the device."""
    id = device_id(topics)
    shown, controls = _from_health(topics.of("health")) | _from_events(topics), _controls(topics)
    shared = {"availability": [{"topic": topics.of("availability")}]}
    components = {
        key: {"unique_id": f"{id}_{key}"} | shared | component
        for key, component in (shown | controls if settings.commands else shown).items()
    }
    device = {"identifiers": [id], "name": topics.name, "model": "edgeasd", "sw_version": __version__}
    payload = {
        "device": device
        | {k: v for k, v in {"suggested_area": location, "configuration_url": page}.items() if v},
        "origin": {"name": "edgeasd", "sw_version": __version__},
        # An entity that is merely left out stays. One with nothing but its platform is removed.
        "components": components
        | {key: {"platform": each["platform"]} for key, each in controls.items() if key not in components},
    }
    text = json.dumps(payload, separators=(",", ":")) if settings.discovery else ""
    return Message(f"{settings.discovery_prefix}/device/{id}/config", text.encode(), True, 1)
