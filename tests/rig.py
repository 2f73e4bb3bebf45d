"""Real parts to test against: mosquitto, PulseAudio and the daemon, each private to one test."""

import getpass
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from paho.mqtt import client as paho

PATIENCE_S = 120


def until(condition, what="the condition", timeout_s=PATIENCE_S, every_s=0.05):
    """The condition's first true value. `what` may be a function, which is called on failure."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(every_s)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is not installed; 'make test' installs it"
    return found


class Process:
    process = None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Process):
    """`settings` are lines of mosquitto.conf. It can be killed and started again on the same port."""

    def __init__(self, folder, settings=("allow_anonymous true",)):
        self.folder, self.settings = Path(folder), settings
        self.port = None
        self._subscribers = []
        for _ in range(5):  # another test may take the port first
            self.port = free_port()
            if self._launch():
                return
        raise AssertionError(self.log)

    @property
    def url(self):
        return f"mqtt://127.0.0.1:{self.port}"

    @property
    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def _launch(self):
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", *self.settings]
        (self.folder / "mosquitto.conf").write_text("\n".join([*lines, "set_tcp_nodelay true", ""]))
        with (self.folder / "mosquitto.log").open("w") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        until(lambda: " running" in self.log or self.process.poll() is not None, "mosquitto")
        return self.process.poll() is None

    def start(self):
        until(self._launch, lambda: self.log)

    def subscribe(self, topic="#", **options):
        self._subscribers.append(Subscriber(self.port, topic, **options))
        return self._subscribers[-1]

    def retained(self):
        """What a subscriber who comes now is told, by topic."""
        late = self.subscribe()
        late.publish("rig/end", "")
        until(lambda: any(m.topic == "rig/end" for m in late.messages))
        late.close()
        return {m.topic: m.payload for m in late.messages if m.retain}

    def __exit__(self, *_):
        for subscriber in self._subscribers:
            subscriber.close()
        self.kill()


@dataclass
class Received:
    topic: str
    payload: bytes
    retain: bool
    qos: int


def matching(events, fields):
    return [event for event in events if fields.items() <= event.items()]


class Subscriber:
    """Subscribed by the time it is built, and again whenever the broker returns."""

    def __init__(self, port, topic, login=None, tls=None, session=""):
        self.messages = []
        self.subscribed = threading.Event()
        client = self._client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, session, clean_session=not session
        )
        client.on_connect = lambda *_: client.subscribe(topic, 1)
        client.on_subscribe = lambda *_: self.subscribed.set()
        client.on_disconnect = lambda *_: self.subscribed.clear()
        client.on_message = lambda _c, _u, m: self.messages.append(
            Received(m.topic, m.payload, m.retain, m.qos)
        )
        client.reconnect_delay_set(0.1, 0.1)
        if login:
            client.username_pw_set(*login)
        if tls:
            client.tls_set_context(tls)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert self.subscribed.wait(PATIENCE_S)

    def payloads(self, leaf):
        return [m.payload for m in list(self.messages) if m.topic.endswith(f"/{leaf}")]

    def events(self, leaf, **fields):
        """The JSON messages so far on topics that end in `leaf`, and that have these fields."""
        return matching([json.loads(payload) for payload in self.payloads(leaf) if payload], fields)

    def wait(self, leaf, **fields):
        return until(lambda: self.events(leaf, **fields), f"{fields} on {leaf}")[0]

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, 1, retain).wait_for_publish(PATIENCE_S)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()


class PulseAudio(Process):
    """Virtual microphones, `vmic` and `other`, for any process that has `env` in its environment."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pulse"))  # a socket's path must be short
        server = f"unix:{self.folder}/pulse.sock"
        self.env = {"HOME": str(self.folder), "XDG_RUNTIME_DIR": str(self.folder), "PULSE_SERVER": server}
        (self.folder / ".asoundrc").write_text(
            "".join(
                f'pcm.{name} {{ type pulse; server "{server}"; device "{name}.monitor"; hint.show on }}\n'
                for name in ("vmic", "other")
            )
        )
        self._player = None
        self.start()

    def _spawn(self, name, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([program(name), *map(str, arguments)], env=os.environ | self.env, **quiet)

    def start(self):
        (self.folder / "pulse.sock").unlink(missing_ok=True)
        self.process = self._spawn(
            "pulseaudio",
            *("-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"),
            "--realtime=no",
            *("-L", "module-null-sink sink_name=vmic rate=48000 channels=2 format=s16le norewinds=1"),
            *("-L", f"module-native-protocol-unix socket={self.folder}/pulse.sock auth-anonymous=1"),
        )
        until(lambda: self.pactl("info") == 0, "pulseaudio")

    def pactl(self, *arguments):
        return self._spawn("pactl", *arguments).wait(PATIENCE_S)

    def play(self, path, sink="vmic"):
        """Play a file in real time, in place of the last. Returns the player's process."""
        last, self._player = self._player, self._spawn("paplay", "-d", sink, path)
        self._end(last)
        return self._player

    @staticmethod
    def _end(player):
        if player:
            player.kill()
            player.wait()

    def mute(self, muted=True):
        assert self.pactl("set-source-mute", "vmic.monitor", int(muted)) == 0

    def stall(self, stalled=True):
        self.process.send_signal(signal.SIGSTOP if stalled else signal.SIGCONT)

    def kill(self):
        """Unplug the microphone; `start` plugs it in again."""
        super().kill()
        self._end(self._player)

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Feed:
    """A pipe to a daemon that is given `audio=feed.audio`. It hears what is played, as fast as it can."""

    def __init__(self, folder, rate_hz=16_000, channels=1):
        path = Path(folder) / "feed"
        os.mkfifo(path)
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self.audio = {"command": ["cat", str(path)], "format": "f32le", "timeout_s": 600}
        self.audio |= {"rate_hz": rate_hz, "channels": channels}

    def play(self, samples):
        """Returns once nearly all has been taken."""
        data = memoryview(samples.astype("<f4").tobytes())
        while data:
            assert select.select([], [self._pipe], [], PATIENCE_S)[1], "nothing reads the feed"
            data = data[os.write(self._pipe, data) :]

    def close(self):
        os.close(self._pipe)


class Daemon(Process):
    """`edgeasd run --json`, with `config` as its config.yaml and `folder`/state as its state folder."""

    command, stdin = "run", None

    def __init__(self, folder, *flags, env=None, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = Path(config.pop("state_dir", self.folder / "state"))
        self.config = self.folder / "config.yaml"
        self.config.write_text(yaml.safe_dump(json.loads(json.dumps(config, default=str))))
        self._flags = ["--config", self.config, "--state-dir", self.state, "--json", *flags]
        self._env = os.environ | (env or {})
        self.start()

    def start(self):
        """Also to start it again. `events` then begins afresh."""
        self._events, self._read = [], 0
        with (self.folder / "events").open("w") as out, (self.folder / "log").open("a") as err:
            command = [sys.executable, "-m", "edgeasd", self.command, *map(str, self._flags)]
            self.process = subprocess.Popen(command, stdin=self.stdin, stdout=out, stderr=err, env=self._env)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def events(self, type, **fields):
        with (self.folder / "events").open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):
                    self._events.append(json.loads(line))
                    self._read += len(line)
        return matching(self._events, fields | {"type": type})

    def until(self, condition, what="the condition"):
        def alive_and_met():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"the daemon ended:\n{self.log}"
            return value

        return until(alive_and_met, lambda: f"{what}\n{self.log}\n{self._events[-3:]}")

    def wait(self, type, count=1, **fields):
        """The `count`th event of this type that has these fields."""
        return self.until(lambda: self.events(type, **fields)[count - 1 :], f"{type} {fields}")[0]

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_S)


@pytest.fixture
def mosquitto(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture
def pulseaudio():
    with PulseAudio() as server:
        yield server


@pytest.fixture
def feed(tmp_path):
    with closing(Feed(tmp_path)) as pipe:
        yield pipe


@pytest.fixture
def daemon(tmp_path):
    """Starts daemons: `daemon(*flags, env=..., **config)`."""
    started = []
    with ExitStack() as stack:

        def start(*flags, **options):
            started.append(stack.enter_context(Daemon(tmp_path / f"daemon{len(started)}", *flags, **options)))
            return started[-1]

        yield start
    for each in started:
        assert "Traceback" not in each.log, each.log
