"""Emulated Raspberry Pi processors."""
