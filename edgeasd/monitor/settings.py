"""The alert policy, as `config.yaml` sets it."""

from pydantic import Field

from edgeasd.spec import Spec


class AlertSettings(Spec):
    sensitivity: float = Field(1.0, gt=0)
    persistence_s: float = Field(30.0, ge=0)
    clear_s: float = Field(60.0, ge=0)
    stopping_is_normal: bool = False
