"""`config.yaml`: the device, the broker and the alert policy. The model owns all that affects a score."""

import socket
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pydantic import Field, field_validator, model_validator

from edgeasd.audio.live.settings import AudioSettings
from edgeasd.diagnosis.bearings import Bearings, Rpm
from edgeasd.errors import EdgeasdError
from edgeasd.monitor.settings import AlertSettings
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.mqtt.daemon_output import DaemonMqtt
from edgeasd.outputs.mqtt.plant_topics import PlantTopics
from edgeasd.outputs.mqtt.settings import MqttSettings, PlantSettings, Text
from edgeasd.outputs.mqtt.topics import NAME_RULE, is_name
from edgeasd.outputs.notify.daemon_output import Notifications
from edgeasd.outputs.notify.settings import Targets
from edgeasd.spec import Spec
from edgeasd.yamlfile import read_yaml, validate

SECTIONS = ("audio", "mqtt", "plant", "alerts", "learning", "storage")
PATHS = {"": ("model", "state_dir"), "mqtt": ("password_file", "ca_file", "cert_file", "key_file")}


class LearningSettings(Spec):
    hours: float = Field(24.0, gt=0, le=24 * 90)
    grow: bool = True
    recipe: Text = "default"
    window_s: float | None = Field(None, ge=1, le=60)
    silence_dbfs: float = Field(-70.0, le=0)


class StorageSettings(Spec):
    quota_mb: float = Field(500.0, ge=1)
    recordings: bool = True


class Config(Spec):
    name: Text | None = None
    location: Text | None = None
    dashboard_url: Text | None = Field(None, pattern=r"^https?://[^\s@?#]+$")
    model: Path | None = None
    state_dir: Path | None = None
    rpm: Rpm | None = None
    bearings: Bearings = ()
    audio: AudioSettings = Field(default_factory=AudioSettings)
    mqtt: MqttSettings = Field(default_factory=MqttSettings)
    plant: PlantSettings = Field(default_factory=PlantSettings)
    notify: Targets = ()
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    learning: LearningSettings = Field(default_factory=LearningSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)

    @field_validator("name")
    @classmethod
    def _usable_name(cls, name: str | None) -> str | None:
        if name is not None and not is_name(name):
            raise ValueError(NAME_RULE)
        return name

    @model_validator(mode="after")
    def _speed_is_known(self) -> Self:
        if self.bearings and not (self.rpm or self.plant.speed):
            raise ValueError("bearings need the shaft's speed; set rpm or plant.speed too")
        return self

    def page(self, name: str) -> str:
        """The address of a machine's page."""
        host = socket.gethostname()
        dashboard = self.dashboard_url or f"http://{host if '.' in host else f'{host}.local'}:8750"
        return f"{dashboard.rstrip('/')}/machines/{quote(name, safe='')}"

    def outputs(self, context: OutputContext, plant: PlantTopics) -> list[DaemonOutput]:
        """Those that the settings ask for."""
        if plant.topics and not self.mqtt.url:
            raise EdgeasdError("plant names topics, but there is no broker; set mqtt.url")
        outputs: list[DaemonOutput] = [DaemonMqtt(self.mqtt, context, plant)] if self.mqtt.url else []
        return outputs + ([Notifications(self.notify, context)] if self.notify else [])


def load_config(
    path: Path | None = None,
    *,
    name: str | None = None,
    device: str | None = None,
    model: Path | None = None,
    mqtt: str | None = None,
    state_dir: Path | None = None,
) -> Config:
    """The file's settings, if there is one, under the flags that were given."""
    data = _from_file(path) if path else {}
    flags = {"name": name, "model": model, "state_dir": state_dir}
    data |= {key: value for key, value in flags.items() if value is not None}
    if device is not None:
        data["audio"] = data.get("audio", {}) | {"device": device, "command": None, "format": None}
    if mqtt is not None:
        data["mqtt"] = data.get("mqtt", {}) | {"url": mqtt}
    return validate(Config, data, "the options")


def _from_file(path: Path) -> dict[str, Any]:
    # A section whose lines are all commented out reads as null.
    data = {key: value for key, value in read_yaml(path).items() if value is not None or key not in SECTIONS}
    defaults = Config()
    for key, value in data.items():
        if key in SECTIONS and not isinstance(value, dict):
            raise EdgeasdError(f"{path}: {key}: expected indented lines of 'key: value' below it")
        homes = [name for name in SECTIONS if key in type(getattr(defaults, name)).model_fields]
        if homes and key not in Config.model_fields:
            raise EdgeasdError(f"{path}: '{key}' belongs under '{homes[0]}:', indented")
    validate(Config, data, path)

    def locate(text: str) -> Path:
        try:
            return path.absolute().parent / Path(text).expanduser()
        except RuntimeError:
            raise EdgeasdError(f"{path}: {text}: that user has no home folder") from None

    for section, keys in PATHS.items():
        values = data.get(section, {}) if section else data
        values |= {key: locate(values[key]) for key in keys if values.get(key)}
    if Path(recipe := data.get("learning", {}).get("recipe", "")).suffix:
        data["learning"]["recipe"] = str(locate(recipe))
    return data
