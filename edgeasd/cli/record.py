"""`edgeasd record`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import progress, say
from edgeasd.cli.control import Which, machines
from edgeasd.cli.run import ConfigFile, DeviceName, StateDir
from edgeasd.errors import EdgeasdError

MAX_S = 7 * 86_400


def record(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new .wav or .flac file.", readable=False)],
    seconds: Annotated[float, typer.Option(metavar="N", help="How long to record.", show_default=False)],
    config: ConfigFile = None,
    device: DeviceName = None,
    name: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Save what the daemon would hear: every channel, at the microphone's own rate.

    A running daemon passes its sound on, and goes on monitoring. Ctrl-C keeps what has been recorded.
    """
    import signal
    from contextlib import closing, suppress

    from edgeasd.audio.live.recording import Recording
    from edgeasd.service.config import load_config
    from edgeasd.service.instance import Instance
    from edgeasd.service.live_sound import live_blocks
    from edgeasd.wording import counted, duration

    if not 0 < seconds <= MAX_S:
        raise EdgeasdError(f"--seconds must be more than 0 and at most {MAX_S:,}, which is a week")
    recording = Recording(file, seconds)
    settings = load_config(config, name=name, device=device, state_dir=state_dir)
    folders = [Instance.of(settings).folder]
    if not config:
        with suppress(EdgeasdError):  # as 'status' finds them
            folders = machines(name, state_dir)
    # An exception could strike in the middle of a write, so a signal only asks the loop to end.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda number, _: signals.append(number))
    try:
        with (
            closing(recording),
            closing(live_blocks(settings, folders, device)) as blocks,
            progress("Recording", [seconds]) as advance,
        ):
            for block in blocks:
                if block:
                    recording.add(block)
                    advance(recording.duration_s)
                if signals or recording.complete:
                    break
    finally:
        if recording.frames:
            form = f"{counted(recording.channels, 'channel')} at {recording.rate_hz:,} Hz"
            say(f"Saved {duration(recording.duration_s)} to {recording.name}: {form}.")
        if recording.lost_s:
            say(f"warning: {recording.lost_s:.2g} s of it was lost on the way, and is silence in the file")
    if signals and not recording.complete:
        raise typer.Exit(128 + signals[0])
    if fault := recording.fault:
        say(f"warning: {fault}; 'edgeasd doctor' says what to do")


COMMANDS = [record]
