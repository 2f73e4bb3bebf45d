"""A package, so that `tests.rig` is found before the `tests` that spafe installs."""
