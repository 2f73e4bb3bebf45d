"""Recordings instead of live sound: replay, and the verdict on a file."""
