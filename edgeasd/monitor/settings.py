"""The alert policy, as `config.yaml` sets it."""

from pydantic import Field

from edgeasd.spec import Spec

MOST_SENSITIVITY = 3.0
"""Already there, about one healthy window in ten is over the threshold."""


class AlertSettings(Spec):
    sensitivity: float = Field(1.0, ge=0.1, le=MOST_SENSITIVITY)
    """The threshold is 1 divided by this."""
    persistence_s: float = Field(30.0, ge=0, le=86_400)
    """How long the sound must be wrong before an alert. 0 alerts on the first window."""
    clear_s: float = Field(80.0, ge=0, le=86_400)
    """How long it must then be normal before the alert clears."""
    stopping_is_normal: bool = False

    @property
    def threshold(self) -> float:
        return 1 / self.sensitivity
