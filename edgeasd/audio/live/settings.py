"""Where live sound comes from, as `config.yaml` sets it."""

import shlex
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from edgeasd.audio.layout import Layout, channel_list, layout_of
from edgeasd.audio.recovery import RECOVER_S
from edgeasd.errors import EdgeasdError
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
    array: tuple[int, ...] | None = None
    reference: int | None = None
    hop_s: float | None = Field(None, ge=0.1, le=60)
    timeout_s: float = Field(10.0, ge=1, le=600)
    recover_s: float = Field(RECOVER_S, ge=0, le=600)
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

    @field_validator("array", mode="before")
    @classmethod
    def _listed(cls, array: Any) -> Any:
        try:
            return channel_list(array) if isinstance(array, str) else array
        except EdgeasdError as error:
            raise ValueError(str(error)) from None

    @property
    def layout(self) -> Layout | None:
        """The microphones to learn from. A model listens to those that it learned from."""
        return layout_of(self.channel, self.array, self.reference)

    @property
    def used_channels(self) -> tuple[int, ...]:
        return self.layout.channels if self.layout else (self.channel or 0,)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.device and self.command:
            raise ValueError("set device or command, not both")
        if self.format and not (self.command and self.rate_hz and self.channels):
            raise ValueError("format describes a command's raw output, and needs rate_hz and channels too")
        try:
            highest = max(self.used_channels)
        except EdgeasdError as error:
            raise ValueError(str(error)) from None
        if self.channels and highest >= self.channels:
            raise ValueError(f"there is no channel {highest} among {self.channels}, counted from 0")
        return self
