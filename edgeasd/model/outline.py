"""The features that every model takes of a window, whatever its recipe.

They tell the states of a machine apart, measure gain, find passing noise and explain alerts.
"""

from edgeasd.features.bands import Bands, Energy, Peaks
from edgeasd.features.pooled import Pooled
from edgeasd.features.rhythm import Rhythm

BANDS = Bands()
SPECTRUM = Pooled(of=BANDS)
ENERGY = Energy(of=BANDS)
PEAKS = Peaks(of=BANDS)
RHYTHM = Rhythm()

OUTLINE = (SPECTRUM, ENERGY, PEAKS, RHYTHM)
