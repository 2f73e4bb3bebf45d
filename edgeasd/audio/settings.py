"""Where live sound comes from, as `config.yaml` sets it."""

import shlex
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from edgeasd.spec import Spec

RawFormat = Literal["u8", "s16le", "s24le", "s32le", "f32le"]


class AudioSettings(Spec):
    device: str | None = Field(None, min_length=1)
    command: tuple[str, ...] | None = Field(None, min_length=1)
    format: RawFormat | None = None
    """Of a command's headerless output. None is WAV."""
    rate_hz: int | None = Field(None, ge=1_000, le=384_000)
    channels: int | None = Field(None, ge=1, le=64)
    channel: int | None = Field(None, ge=0, le=63)
    hop_s: float | None = Field(None, ge=0.1, le=60)
    timeout_s: float = Field(10.0, ge=1, le=600)
    buffer_s: float = Field(30.0, ge=1, le=600)

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, command: Any) -> Any:
        if isinstance(command, list):
            return [str(word) if type(word) is int else word for word in command]
        if isinstance(command, str):
            command = shlex.split(command)
            if "|" in command:
                raise ValueError("no shell runs this; for a pipeline, write sh -c 'first | second'")
        return command

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.device and self.command:
            raise ValueError("set device or command, not both")
        if self.format and not (self.command and self.rate_hz and self.channels):
            raise ValueError("format describes a command's raw output, and needs rate_hz and channels too")
        if self.channels and (self.channel or 0) >= self.channels:
            raise ValueError(f"there is no channel {self.channel} among {self.channels}, counted from 0")
        return self
