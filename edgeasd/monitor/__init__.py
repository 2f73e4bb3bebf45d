"""From windows to events: the scoring loop and the alert policy."""
