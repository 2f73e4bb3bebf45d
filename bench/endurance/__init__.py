"""The daemon over days, and under failures."""
