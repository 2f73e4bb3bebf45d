"""Verdicts and alerts on real recordings, with the default settings."""
