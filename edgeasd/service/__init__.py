"""The daemon: supervision, commands and on-site learning."""
