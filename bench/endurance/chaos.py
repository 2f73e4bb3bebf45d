"""100 seeded rounds of SIGKILL for the daemon, mosquitto and PulseAudio, each while an alert is on its way.

The daemon first learns the synthetic pump on site, with windows of 1 s. The reaction times are wall time
under default settings. The suite cannot cut the power.
"""

import random
import sqlite3
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress

import psutil
import soundfile

from bench.suite import Figure, at_most
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model import store
from edgeasd.state.control import Control
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from edgeasd.state.versions import Versions
from tests.rig import Daemon, Mosquitto, PulseAudio, until

ROUNDS = ("daemon", "broker", "microphone", "training", "saving", "cache")


class Chaos(ExitStack):
    def __init__(self, folder, seed, model=None):
        super().__init__()
        self.random, self.tally, self.printed = random.Random(seed), Counter(), []
        self.folder, self.state = folder, StateFolder(folder / "daemon/state")
        self.model = model or self.state.path / "model"
        self.control = Control(self.state, 60)
        for name, fault in {"healthy": 0, "faulty": 0.8}.items():
            soundfile.write(folder / f"{name}.wav", pump(240, seed, fault), 16_000)
        self.pulse = self.enter_context(PulseAudio())
        # The broker saves at every change, so that it does not itself lose what it has acknowledged.
        saving = ["persistence true", f"persistence_location {folder}/", "autosave_on_changes true"]
        self.broker = self.enter_context(
            Mosquitto(folder, ["allow_anonymous true", *saving, "autosave_interval 1"])
        )
        self.subscriber = self.broker.subscribe("edgeasd/+/alert", session="chaos")
        self.subscriber.publish("chaos/save", "the subscription", retain=True)
        self.play("healthy")
        self.daemon = self.enter_context(
            Daemon(
                folder / "daemon",
                env=self.pulse.env | ({} if model else {"NUMBA_CACHE_DIR": str(folder / "cache")}),
                model=self.model,
                audio={"device": "vmic", "timeout_s": 2, "recover_s": 1},
                mqtt={"url": self.broker.url},
                alerts={"persistence_s": 1, "clear_s": 1},
                learning={"hours": 100 / 3600, "window_s": 1},
            )
        )

    def play(self, sound):
        self.sound = sound
        self.pulse.play(self.folder / f"{sound}.wav")

    def pause(self, most_s):
        time.sleep(self.random.uniform(0, most_s))

    def health(self, condition, what):
        def met():
            with suppress(EdgeasdError):
                return condition(self.control.status().health)

        self.daemon.until(met, what)

    def alerted(self, kind):
        self.health(
            lambda health: kind in [alert.kind for alert in health.alerts], f"an alert of kind {kind}"
        )

    def kill_daemon(self, damage_cache=False):
        children = psutil.Process(self.daemon.process.pid).children(recursive=True)
        self.daemon.kill()
        self.tally["daemon killed"] += 1
        self.printed += self.daemon.events("alert")
        until(lambda: not any(map(alive, children)), "the children to end")
        training = self.state.path / "training"
        if (training / "job.json").exists():
            self.tally[
                f"daemon killed while {'saving' if (training / 'candidate').exists() else 'training'}"
            ] += 1
        self.check_files()
        if damage_cache:
            files = sorted((self.folder / "cache").rglob("*.nbc"))
            assert files
            for path in files:
                data = path.read_bytes()
                cut = self.random.randrange(len(data) + 1)
                path.write_bytes(data[:cut] + self.random.choice([b"", bytes(len(data) - cut)]))
            self.tally["numba cache damaged"] += 1
        self.daemon.start()

    def check_files(self):
        versions = Versions(self.state)
        for folder in (self.model, *map(versions.path, versions.kept)):
            if store.has_model(folder):
                store.load_model(folder)
        if self.state.outbox.exists():
            with closing(sqlite3.connect(self.state.outbox)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not list(self.state.path.glob("*.damaged"))

    def kill_broker(self):
        until(self.subscriber.subscribed.is_set, "the subscriber")
        self.broker.kill()
        self.tally["broker killed"] += 1

    def learn(self):
        for _ in range(4):
            self.health(lambda health: health.state == "learning", "learning")
            self.pause(30)
            self.kill_daemon()
        self.health(lambda health: health.training, "the first training")
        self.pause(1)
        self.kill_daemon()
        self.health(lambda health: health.state == "monitoring", "monitoring")
        assert "afresh" not in self.daemon.log

    def round(self, kind):
        self.health(lambda health: health.ok, "all to be well")
        if broker_down := kind == "broker" or self.random.random() < 0.3:
            self.kill_broker()
        if kind == "microphone":
            self.break_microphone()
        else:
            self.play("faulty")
            if kind in ("training", "saving"):
                self.retrain(kind)
            else:
                self.alerted("anomaly") if self.random.random() < 0.7 else self.pause(2)
                self.kill_daemon(damage_cache=kind == "cache")
                self.alerted("anomaly")
            self.play("healthy")
        if broker_down:
            self.broker.start()
        if self.random.random() < 0.3:  # about when the alert clears, or the outbox drains
            self.pause(2.5)
            self.kill_daemon()

    def break_microphone(self):
        strike, mend = self.random.choice(list(microphone_faults(self.pulse).values()))
        self.tally["microphone faults"] += 1
        strike()
        self.alerted("microphone")
        if self.random.random() < 0.5:
            self.kill_daemon()
        mend()
        self.play("healthy")

    def retrain(self, moment):
        """Teach it the fault and then go back, with a kill during each."""
        self.alerted("anomaly")
        before, training = store.model_id(self.model), self.state.training
        id = next(alert.id for alert in self.control.status().health.alerts if alert.kind == "anomaly")
        self.control.do("normal", id=id)
        if moment == "training":
            self.pause(2)
        else:
            watched = self.random.choice([training / "candidate", self.state.versions, self.model])
            await_change(watched, (training / "job.json").exists)
        self.kill_daemon()
        self.health(lambda health: not health.training, "the job to end")
        assert store.model_id(self.model) != before and History(self.state).incident(id).normal, (
            self.daemon.log
        )

        with self.control.open("rollback"):
            await_change(self.model, lambda: store.model_id(self.model) != before)
            self.kill_daemon()
        self.tally["daemon killed while rolling back"] += 1
        self.health(lambda _: True, "the daemon")
        self.control.do("undo", id=id)  # which changes nothing if the rollback got through
        assert store.model_id(self.model) == before, self.daemon.log
        assert not History(self.state).incident(id).normal

    def verdict(self):
        """Raises AssertionError if an alert was lost or came out of order."""
        self.health(lambda health: health.ok and not health.counters.outbox, "an empty outbox")
        assert self.daemon.stop() == 0
        self.check_files()
        assert "Traceback" not in self.daemon.log, self.daemon.log
        made = [(alert["id"], alert["status"]) for alert in [*self.printed, *self.daemon.events("alert")]]
        ids = {id for id, _ in made} | {each.raised.id for each in History(self.state).incidents(limit=10**6)}
        expected = {(id, status) for id in ids for status in ("raised", "cleared")}

        def received():
            return [(alert["id"], alert["status"]) for alert in self.subscriber.events("alert")]

        until(
            lambda: expected <= set(received()), lambda: f"the lost alerts {expected - set(received())}", 30
        )
        unique = list(dict.fromkeys(received()))
        assert [each for each in unique if each in made] == made, "out of order"
        assert all(unique.index((id, "raised")) < unique.index((id, "cleared")) for id, _ in unique)
        return f"{len(unique)} delivered, and {len(received()) - len(unique)} repeats"


def microphone_faults(pulse):
    """How to cause each, and how to mend it."""
    return {
        "unplugged": (pulse.kill, pulse.start),
        "stalled": (pulse.stall, lambda: pulse.stall(False)),
        "muted": (pulse.mute, lambda: pulse.mute(False)),
    }


def reaction_times(folder):
    """Under default settings; the rounds use shorter ones."""
    soundfile.write(sound := folder / "sound.wav", pump(120), 16_000)
    times_s = defaultdict(list)
    with PulseAudio() as pulse, Mosquitto(folder) as broker:
        pulse.play(sound)
        with Daemon(folder, "--device", "vmic", "--mqtt", broker.url, env=pulse.env) as daemon:
            daemon.wait("health", state="learning")
            for count, (strike, mend) in enumerate(microphone_faults(pulse).values(), 1):
                for act, status in ((strike, "raised"), (mend, "cleared")):
                    began = time.monotonic()
                    act()
                    if act is mend:
                        pulse.play(sound)
                    daemon.wait("alert", count, status=status)
                    times_s[status].append(time.monotonic() - began)
            pulse.stall()
            began = time.monotonic()
            daemon.stop()
            stop_s = time.monotonic() - began
    yield at_most(
        "From an unplugged, stalled or muted microphone to its alert", max(times_s["raised"]), 15, "s"
    )
    yield at_most("From its return to the end of the alert", max(times_s["cleared"]), 30, "s")
    yield at_most("From SIGTERM to the end, with a stalled microphone", stop_s, 2, "s")


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stamp(path):
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns


def await_change(path, still_possible):
    was = stamp(path)
    while stamp(path) == was and still_possible():
        time.sleep(0.0005)


def measure(run):
    for name in ("reactions", "rounds"):
        (run.scratch / name).mkdir()
    yield from reaction_times(run.scratch / "reactions")
    with Chaos(run.scratch / "rounds", seed=1) as chaos:
        try:
            chaos.learn()
            for kind in ROUNDS if run.quick else chaos.random.choices(ROUNDS, k=100):
                chaos.round(kind)
            outcome, met = chaos.verdict(), True
        except AssertionError as error:
            traceback.print_exc()
            outcome, met = f"Stopped at: {error!s:.100}", False
    tally = ", ".join(f"{what} {count}" for what, count in chaos.tally.items())
    target = "None lost or out of order, and no model or database damaged"
    yield Figure("Alert events", f"{outcome}; {tally}", target, met)
