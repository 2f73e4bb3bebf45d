"""`edgeasd demo`."""

from edgeasd.cli.common import Json, MqttUrl, Report, bench_outputs, progress, say

NAME = "demo"
LEARN_S = 1_200
CLIP_S = 60
# Each act of the story: its file, its length in seconds, and the bearing's knocking from start to end.
STORY = {
    "1 healthy.wav": (60, [0.0]),
    "2 a bearing fault grows.wav": (150, [0.0, 0.03, 0.25, 0.4, 0.5]),
    "3 repaired.wav": (120, [0.0]),
}


def demo(mqtt: MqttUrl = None, as_json: Json = False, report: Report = None) -> None:
    """Learn a simulated pump and hear its bearing fail."""
    import sys
    import tempfile
    from contextlib import chdir
    from pathlib import Path

    import soundfile

    from edgeasd.audio.files import read_windows
    from edgeasd.audio.framing import Framing
    from edgeasd.audio.window import RATE_HZ
    from edgeasd.lab.pump import pump
    from edgeasd.model.recipe import load_recipe
    from edgeasd.offline.replay import Replay
    from edgeasd.outputs.tally import summary
    from edgeasd.service.config import load_config
    from edgeasd.training.baseline import Baseline
    from edgeasd.training.fitting import train
    from edgeasd.web.reports.replay import ReplayReport

    settings = load_config(mqtt=mqtt)
    baseline = Baseline(load_recipe())
    framing = Framing(baseline.recipe.window_s)
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, name) for name in STORY}
        facts = {"Sound": "a simulated pump (synthetic)"}
        page = (
            ReplayReport(report.absolute(), files, framing, "Demo: a bearing fault", facts)
            if report
            else None
        )
        # Inside the folder, so that events name the files without a temporary path.
        with bench_outputs(as_json, settings.mqtt if mqtt else None, NAME, page) as emit, chdir(folder):
            say(f"Learning a simulated pump from {LEARN_S // 60} minutes of synthetic sound.")
            with progress("Listening", [LEARN_S // CLIP_S]) as advance:
                for clip in range(LEARN_S // CLIP_S):
                    soundfile.write(path := Path(f"normal {clip}.wav"), pump(CLIP_S, seed=clip), RATE_HZ)
                    for window in read_windows(path, framing):
                        baseline.add_window(window)
                    advance(clip + 1)
            model = train(baseline)
            say("Now it listens. Each line is 10 s; a score past the | is over the threshold.\n")
            for seed, (name, (length_s, fault)) in enumerate(STORY.items(), LEARN_S):
                soundfile.write(name, pump(length_s, seed, fault), RATE_HZ)
            pause_s = 0.12 if sys.stdout.isatty() else 0.0
            player = Replay(model, settings.alerts, NAME, framing, pause_s)
            with player.reading(list(map(Path, STORY))) as heard:
                [tally] = player.play(heard, emit, page.add_file if page else lambda _: None)
    say(f"\n{summary(tally)}")
    say(f"See and hear it: {report.absolute()}" if report else "To see and hear it, add --report demo.html")


COMMANDS = [demo]
