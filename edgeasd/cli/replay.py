"""`edgeasd replay`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import Audio, Json


def replay(
    audio: Audio,
    model: Annotated[Path, typer.Option(metavar="DIR", help="A trained model.")],
    as_json: Json = False,
) -> None:
    """Play recordings through a model, as one stretch of monitoring."""
    from edgeasd.audio.files import find_audio, read_windows
    from edgeasd.audio.framing import Framing
    from edgeasd.model.store import load_model
    from edgeasd.monitor.incidents import Incidents
    from edgeasd.monitor.monitor import Monitor, observe
    from edgeasd.monitor.settings import AlertSettings
    from edgeasd.outputs.terminal import JsonLines, Terminal

    loaded = load_model(model)
    framing = Framing(loaded.recipe.window_s)
    monitor = Monitor(loaded, AlertSettings(), Incidents("replay"), framing.step_s)
    output = JsonLines() if as_json else Terminal()
    for path in find_audio(audio):
        for window in read_windows(path, framing):
            for event in monitor.step(observe(loaded, window)):
                output.emit(event)


COMMANDS = [replay]
