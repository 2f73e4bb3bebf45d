"""The `mqtt` and `plant` sections of `config.yaml`."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from edgeasd.spec import Spec

PASSWORD_VARIABLE = "EDGEASD_MQTT_PASSWORD"
MAX_TOPIC_LENGTH = 200


def _text(value: object) -> object:
    # Turning it back into text would be a guess: YAML reads 0123 as 83, and `no` as false.
    if not isinstance(value, str | SecretStr):
        raise ValueError("expected text; put it in quotes")
    return value


def _url(url: str) -> str:
    """No message repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("mqtt", "mqtts") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        sound = False
    if not sound or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("expected mqtt://host:port or mqtts://host:port")
    if parts.password is not None:
        raise ValueError(
            "a password in the URL would show in logs and the process list; "
            f"set mqtt.password or mqtt.password_file in the config, or {PASSWORD_VARIABLE}"
        )
    return url.strip()


def _topic(topic: str) -> str:
    if not (0 < len(topic) <= MAX_TOPIC_LENGTH and topic.isprintable()) or set(topic) & set("#+"):
        raise ValueError(f"expected a topic of up to {MAX_TOPIC_LENGTH} characters, without wildcards")
    return topic


def _prefix(prefix: str) -> str:
    if prefix.startswith("$"):
        raise ValueError("topics that start with $ are the broker's own")
    return _topic(prefix.rstrip("/"))


Text = Annotated[str, BeforeValidator(_text)]
Topic = Annotated[Text, AfterValidator(_topic)]
Prefix = Annotated[Text, AfterValidator(_prefix)]


class MqttSettings(Spec):
    url: Annotated[Text, AfterValidator(_url)] | None = None
    username: Text | None = None
    password: Annotated[SecretStr, BeforeValidator(_text)] | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    prefix: Prefix = "edgeasd"
    commands: bool = False
    discovery: bool = True
    discovery_prefix: Prefix = "homeassistant"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.ca_file or self.cert_file) and self.url and urlsplit(self.url).scheme != "mqtts":
            raise ValueError("certificates are set, but the URL is plain text; start it with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")
        return self


class PlantTopic(Spec):
    topic: Topic
    key: Text | None = Field(None, min_length=1)
    """Where the value is, if the payload is JSON."""
    tag: Text | None = Field(None, min_length=1)
    """The `id`, `tag` or `name` of the entry that holds the value, if the payload lists several."""

    @model_validator(mode="after")
    def _tag_has_key(self) -> Self:
        if self.tag and not self.key:
            raise ValueError("tag needs the key of the value too, such as values.v")
        return self


class RunStateTopic(PlantTopic):
    above: float = Field(0.0, ge=0)
    """A number over this means that the machine runs."""


class SpeedTopic(PlantTopic):
    scale: float = Field(1.0, gt=0)
    """Turns the value into revolutions a minute."""


_BARE_TOPIC = BeforeValidator(lambda value: {"topic": value} if isinstance(value, str) else value)


class PlantSettings(Spec):
    running: Annotated[RunStateTopic | None, _BARE_TOPIC] = None
    speed: Annotated[SpeedTopic | None, _BARE_TOPIC] = None
    stale_s: float | None = Field(None, gt=0, le=7 * 86_400)
    longest_off_h: float = Field(72.0, gt=0, le=24 * 90)
