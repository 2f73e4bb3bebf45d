"""Learns a machine's normal sound and publishes an MQTT alert when it goes wrong."""

import importlib
import os

__version__ = "0.3.0"
__all__ = [
    "AlertEvent",
    "EdgeasdError",
    "FileVerdict",
    "Listener",
    "TrainedModel",
    "WindowEvent",
    "diagnose",
    "evaluate",
    "history",
    "load",
    "train",
]

# onnxruntime reads this once, at import, and otherwise sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    """The API loads on first use, since every command imports this package. The stub has its types."""
    if name in __all__:
        return getattr(importlib.import_module("edgeasd.api"), name)
    raise AttributeError(f"module 'edgeasd' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
