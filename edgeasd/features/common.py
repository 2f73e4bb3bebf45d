"""The features that every model takes of a window, whatever its recipe.

They tell the states of a machine apart, measure gain, find passing noise and explain alerts.
"""

from edgeasd.features.bands import Bands, Energy, Peaks, Steady
from edgeasd.features.rhythm import Rhythm

BANDS = Bands()
SPECTRUM = Steady(of=BANDS)
ENERGY = Energy(of=BANDS)
PEAKS = Peaks(of=BANDS)
RHYTHM = Rhythm()

COMMON_FEATURES = (SPECTRUM, ENERGY, PEAKS, RHYTHM)
