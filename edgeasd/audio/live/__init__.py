"""Live sources: a microphone or a command, its capture thread, and what it hears just now."""
