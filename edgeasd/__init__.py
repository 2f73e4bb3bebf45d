"""Learns a machine's normal sound and publishes an MQTT alert when it goes wrong."""

import os

__version__ = "0.1.0"

# onnxruntime reads this once, at import, and otherwise sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
