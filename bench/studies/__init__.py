"""Comparisons of recipes, settings and microphones."""
