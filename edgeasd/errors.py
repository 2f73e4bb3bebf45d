"""Failures that a user can mend."""


class EdgeasdError(Exception):
    """Its message names the cause, and is shown without a traceback."""
