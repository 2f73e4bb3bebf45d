"""From normal sound to a calibrated model."""
