"""The live level and spectrum, for placing the microphone."""

import numpy as np

from edgeasd.audio.live.listening import Listening
from edgeasd.web.charts import Axis, Chart
from edgeasd.web.sighting import Headline
from edgeasd.wording import sentence

QUIET_DBFS = -60.0
LOUD_PEAK_DBFS = -3.0


def spectrum_chart(heard: Listening) -> Chart:
    """The scale is fixed, so that moving the microphone moves the curve."""
    hz, levels = np.array(heard.centres_hz), np.array(heard.bands_dbfs)
    ticks = [
        (at, label)
        for at, label in ((100, "100"), (300, "300"), (1e3, "1k"), (3e3, "3k"), (1e4, "10k"))
        if hz[0] < at < hz[-1] / 1.9
    ]
    chart = Chart(
        f"Live spectrum, strongest near {hz[levels.argmax()]:.0f} Hz",
        Axis(hz[0], hz[-1], [*ticks, (hz[-1], "Hz")], warp=np.log),
        Axis(-110, 0, [(db, str(db)) for db in range(-100, 1, 25)], "dBFS"),
    )
    chart.draw("area range", [(np.r_[hz[0], hz, hz[-1]], np.r_[chart.y.low, levels, chart.y.low])])
    chart.draw("line score", [(hz, levels)])
    return chart


def placement(heard: Listening) -> Headline:
    if heard.fault:
        return Headline("warn", "No usable sound", sentence(heard.fault))
    if heard.hiss:
        return Headline(
            "warn", "Only hiss", "If the machine is running, check that the microphone is plugged in."
        )
    if heard.peak_dbfs > LOUD_PEAK_DBFS:
        return Headline("warn", "Too loud", "Peaks may clip. Turn the gain down or move the microphone back.")
    if heard.level_dbfs < QUIET_DBFS:
        return Headline("warn", "Very quiet", "If the machine is running, move closer or turn the gain up.")
    return Headline("busy", "Usable level", "Moving the microphone after learning calls for a relearn.")
