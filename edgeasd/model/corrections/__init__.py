"""Changes that are no fault. They are measured and taken out before a window is scored."""
