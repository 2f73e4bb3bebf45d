"""`edgeasd train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edgeasd.cli.common import Audio, Channel, Json, WindowSeconds, progress, say
from edgeasd.errors import EdgeasdError

if TYPE_CHECKING:
    from edgeasd.model.recipe import Recipe
    from edgeasd.training.baseline import Baseline

Pool = Literal["recipe", "type", "all"]
LISTED = 5

ArrayChannels = Annotated[
    str | None, typer.Option("--array", metavar="0,1,2,3", help="The channels of a microphone array, from 0.")
]
Reference = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="The channel of a second microphone, a few metres from the machine."
    ),
]


def train(
    audio: Audio,
    model: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the model to.")],
    recipe: Annotated[str, typer.Option(metavar="NAME|FILE", help="The system to train.")] = "default",
    window: WindowSeconds = None,
    channel: Channel = None,
    array: ArrayChannels = None,
    reference: Reference = None,
    false_rejects: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Set the limit of 'check' and 'station' to reject this share of good units.  "
            "[default: 2, given 50 recordings of up to a minute]",
        ),
    ] = None,
    bad: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="AUDIO", help="Known bad units, for the limit to learn from. Repeatable.", readable=False
        ),
    ] = None,
    no_limit: Annotated[
        bool, typer.Option("--no-limit", help="Set no limit: 'check' then uses the daemon's threshold.")
    ] = False,
    fault: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="Recordings of a known fault, to name in alerts. Repeatable."),
    ] = None,
    machine: Annotated[
        str, typer.Option(metavar="TYPE/ID", help="Which machine AUDIO is, when training on several.")
    ] = "",
    others: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="TYPE/ID=DIR", help="Another machine's normal sound. Repeatable."),
    ] = None,
    pool: Annotated[
        Pool | None,
        typer.Option(help="Share what the recipe says, or every stage within a type or among all machines."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Learn a machine from recordings of its normal sound."""
    from edgeasd.audio.layout import layout_of
    from edgeasd.audio.recordings import find_recordings
    from edgeasd.model.faults import with_faults
    from edgeasd.model.recipe import check_trainable
    from edgeasd.model.store import check_destination, save_model
    from edgeasd.offline.limit.fitting import Wish, with_limit
    from edgeasd.offline.limit.units import as_examples
    from edgeasd.offline.limit.wording import limit_in_words
    from edgeasd.training import fitting
    from edgeasd.training.baseline import Baseline
    from edgeasd.training.window_length import recipe_for_lengths
    from edgeasd.wording import clock, counted

    faults, machines = _pairs("--fault NAME=DIR", fault), _pairs("--with TYPE/ID=DIR", others)
    layout = layout_of(channel, array, reference)
    good = find_recordings(audio)
    wish = Wish(false_rejects, find_recordings(bad or []), find_recordings(p for _, p in faults), no_limit)
    wish.check(good)
    loaded, fitted = recipe_for_lengths(recipe, window, (each.duration_s for each in good))
    if fitted:
        say(fitted)
    chosen = with_faults(loaded, [name for name, _ in faults])
    baseline = Baseline(_pooled(chosen, machine, {name for name, _ in machines}, pool), layout=layout)
    check_trainable(baseline.recipe)
    check_destination(model)
    sources = [(path, machine, "") for path in audio]
    sources += [(path, name, "") for name, path in machines] + [
        (path, machine, name) for name, path in faults
    ]
    _listen(baseline, sources, channel)
    heard = {(example.machine, example.label) for example in baseline.examples if not example.synthetic}
    for path, name, label in sources[len(audio) :]:
        if (name, label) not in heard:
            raise EdgeasdError(f"{path}: too little sound of '{label or name}': not one usable window")
    with progress("Learning") as advance:
        trained = fitting.train(baseline, machine, advance)
    with progress("Setting the limit") as advance:
        limited = with_limit(trained, baseline, good, wish, channel, advance)
    trained = limited.model
    save_model(model, trained, baseline, as_examples(limited.units))
    summary = trained.summary
    say(
        f"Learned {clock(summary.heard_s)} of sound from {counted(summary.recordings, 'recording')} "
        f"with the recipe '{baseline.recipe.name}'."
    )
    for note in summary.notes:
        say(note)
    for aside in summary.first_set_aside[:LISTED]:
        say(f"  set aside ({aside.reason}): {aside.recording} at {clock(aside.offset_s)}")
    if trained.faults.known:
        say(f"Known faults: {', '.join(trained.faults.known)}.")
    for name in trained.faults.known:
        over = [
            trained.judge(example).score > 1
            for example in baseline.examples
            if example.known_fault and example.label == name
        ]
        if 2 * sum(over) < len(over):
            say(f"Only {sum(over)} of {len(over)} windows of '{name}' are anomalous: it may not alert.")
    for paragraph in [*limited.passed_over, *limit_in_words(trained)]:
        say(paragraph)
    say(f"Model: {model}")
    if as_json:
        print(summary.model_dump_json())


def _pairs(usage: str, values: list[str] | None) -> list[tuple[str, Path]]:
    pairs = [value.partition("=") for value in values or []]
    for name, equals, path in pairs:
        if not name or not path:
            raise EdgeasdError(f"expected {usage}, not '{name}{equals}{path}'")
    # A shell leaves a ~ after the = as it is.
    return [(name, Path(path).expanduser()) for name, _, path in pairs]


def _pooled(recipe: "Recipe", machine: str, others: set[str], pool: Pool | None) -> "Recipe":
    from edgeasd.model.pipeline import group_of

    if not others:
        if pool:
            raise EdgeasdError("--pool needs other machines: give each with --with TYPE/ID=DIR")
        return recipe
    if not machine:
        raise EdgeasdError("--with needs --machine TYPE/ID, to name the machine that the model will score")
    pool = pool or ("recipe" if recipe.pool else "all")
    recipe = recipe if pool == "recipe" else recipe.pooled(pool)
    scope = recipe.widest_pool
    if group_of(machine, scope) not in {group_of(other, scope) for other in others - {machine}}:
        raise EdgeasdError(
            f"no other machine would share anything with '{machine}', since stages are shared by {scope}; "
            "name machines TYPE/ID with the same TYPE, or use --pool all"
        )
    return recipe


def _listen(baseline: "Baseline", sources: Sequence[tuple[Path, str, str]], channel: int | None) -> None:
    """Hear each (path, machine, label). A short file is passed over; a damaged one stops training."""
    from edgeasd.audio.files import TooShortError, duration_s, find_audio, read_windows
    from edgeasd.wording import counted

    files = [(file, machine, label) for path, machine, label in sources for file in find_audio([path])]
    failures = 0
    heard_s = 0.0
    with progress("Listening", (duration_s(file) for file, _, _ in files)) as advance:
        for file, machine, label in files:
            try:
                for window in read_windows(file, baseline.framing(channel, machine)):
                    if not failures:
                        baseline.add_window(window, machine, label)
                    advance(heard_s := heard_s + window.duration_s)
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
