"""`edgeasd train`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import Audio, Json, WindowSeconds, progress, say


def train(
    audio: Audio,
    model: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the model to.")],
    recipe: Annotated[str, typer.Option(metavar="NAME|FILE", help="The system to train.")] = "default",
    window: WindowSeconds = None,
    as_json: Json = False,
) -> None:
    """Learn a machine from recordings of its normal sound."""
    from edgeasd.audio.files import find_audio, read_windows
    from edgeasd.audio.framing import Framing
    from edgeasd.model import training
    from edgeasd.model.examples import Baseline
    from edgeasd.model.recipe import load_recipe
    from edgeasd.model.store import check_destination, save_model

    baseline = Baseline(load_recipe(recipe, window))
    check_destination(model)
    for path in find_audio(audio):
        for each in read_windows(path, Framing(baseline.recipe.window_s)):
            baseline.hear(each)
    with progress("Learning") as advance:
        trained = training.train(baseline, progress=advance)
    save_model(model, trained, baseline)
    say(trained.summary.model_dump_json() if as_json else trained.summary)


COMMANDS = [train]
