"""`edgeasd train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeasd.cli.common import Audio, Channel, Json, WindowSeconds, progress, say
from edgeasd.errors import EdgeasdError

if TYPE_CHECKING:
    from edgeasd.model.examples import Baseline


def train(
    audio: Audio,
    model: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the model to.")],
    recipe: Annotated[str, typer.Option(metavar="NAME|FILE", help="The system to train.")] = "default",
    window: WindowSeconds = None,
    channel: Channel = None,
    as_json: Json = False,
) -> None:
    """Learn a machine from recordings of its normal sound."""
    from edgeasd.model import training
    from edgeasd.model.examples import Baseline
    from edgeasd.model.recipe import load_recipe
    from edgeasd.model.store import check_destination, save_model
    from edgeasd.outputs.tally import counted
    from edgeasd.outputs.terminal import clock

    baseline = Baseline(load_recipe(recipe, window))
    check_destination(model)
    _listen(baseline, [(path, "", "") for path in audio], channel)
    with progress("Learning") as advance:
        trained = training.train(baseline, progress=advance)
    save_model(model, trained, baseline)
    summary = trained.summary
    say(
        f"Learned {clock(summary.heard_s)} of sound from {counted(summary.recordings, 'recording')} "
        f"with the recipe '{baseline.recipe.name}'."
    )
    for note in summary.notes:
        say(note)
    say(f"Model: {model}")
    if as_json:
        print(summary.model_dump_json())


def _listen(baseline: "Baseline", sources: Sequence[tuple[Path, str, str]], channel: int | None) -> None:
    """Hear each (path, machine, label). A short file is passed over; a damaged one stops training."""
    from edgeasd.audio.files import TooShortError, duration_s, find_audio, read_windows
    from edgeasd.audio.framing import Framing
    from edgeasd.outputs.tally import counted

    framing = Framing(baseline.recipe.window_s, channel=channel)
    files = [(file, machine, label) for path, machine, label in sources for file in find_audio([path])]
    failures = 0
    heard_s = 0.0
    with progress("Listening", sum(duration_s(file) for file, _, _ in files)) as advance:
        for file, machine, label in files:
            try:
                for window in read_windows(file, framing):
                    if not failures:
                        baseline.hear(window, machine, label)
                    advance(heard_s := heard_s + framing.window_s)
            except TooShortError as error:
                say(f"passed over {error}")
            except EdgeasdError as error:
                failures += 1
                say(f"error: {error}")
    if failures:
        raise EdgeasdError(
            f"nothing was trained or changed; mend or remove the {counted(failures, 'file')} above"
        )


COMMANDS = [train]
