"""A daemon and the dashboard on a real RabbitMQ, which sends no retained message to a wildcard."""

import os
import shutil
import subprocess
from contextlib import closing

import psutil
import pytest

from edgeasd.lab.pump import pump
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.state.control import Command
from edgeasd.web.plant.subscriber import subscribed
from tests.rig import PATIENCE_S, Subscriber, free_port, until
from tests.web.test_plant import titles


class RabbitMq:
    """MQTT, Erlang's own port and epmd all listen on free ports of the loopback address."""

    def __init__(self, programs, folder):
        self.port, self._programs, self._log = free_port(), programs, folder / "log"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        (folder / "plugins").write_text("[rabbitmq_mqtt].\n")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        self._env = {
            "PATH": f"{programs}:{os.defpath}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
        }
        self._epmd = self._server = psutil.Popen([programs / "epmd"], env=self._env)

    def start(self):
        with self._log.open("w") as log:
            command = [self._programs / "rabbitmq-server"]
            self._server = psutil.Popen(command, env=self._env, stdout=log, stderr=subprocess.STDOUT)
        until(lambda: "startup complete" in self._log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, self._log.read_text()
        processes = [self._epmd, self._server, *self._server.children(recursive=True)]
        addresses = {link.laddr.ip for each in processes for link in each.net_connections()}
        assert addresses <= {"127.0.0.1", "::1"}

    def stop(self):
        if self._server.poll() is None:
            self._server.terminate()
            self._server.wait(PATIENCE_S)

    def close(self):
        self.stop()
        self._epmd.kill()
        self._epmd.wait()


@pytest.fixture
def rabbitmq(rabbitmq_programs, tmp_path_factory):
    with closing(RabbitMq(rabbitmq_programs, tmp_path_factory.mktemp("rabbitmq"))) as broker:
        broker.start()
        yield broker


def test_the_plant_follows_a_machine_through_restarts_of_all_three(
    rabbitmq, daemon, feed, pump_model, tmp_path
):
    def watching():
        return subscribed(MqttSettings(url=rabbitmq.url), tmp_path, [], 30)

    def shows(*wanted, timeout_s=PATIENCE_S):
        until(lambda: titles(desk.plant).get("pump") in wanted, lambda: titles(desk.plant), timeout_s)

    model, mqtt = shutil.copytree(pump_model, tmp_path / "model"), {"url": rabbitmq.url, "commands": True}
    with watching() as desk:
        until(lambda: desk.plant.connected)
        running = daemon(name="pump", model=model, audio=feed.audio, mqtt=mqtt)
        feed.play(pump(30, 2))
        shows("Sounds normal")
        running.kill()
        shows("Not reporting")

    # The dashboard has saved `offline`, and is away when the machine says `online`.
    with closing(Subscriber(rabbitmq.port, "edgeasd/#")) as watcher:
        running.start()
        feed.play(pump(60, 3, 0.4))
        raised = watcher.wait("alert", status="raised")
        until(lambda: any(health["alerts"] for health in watcher.events("health")))
    with watching() as desk:
        shows("Abnormal sound", timeout_s=30)  # from what was retained, since health comes once a minute
        assert "marked as seen" in desk.command("pump", Command(command="acknowledge", id=raised["id"]))
        assert not running.events("health")[-1]["problems"]

        rabbitmq.stop()
        shows("Unknown")
        rabbitmq.start()
        until(lambda: desk.plant.connected)
        shows("Abnormal sound", "Not reporting")
        assert titles(desk.plant) == {"pump": "Abnormal sound"}

    running.kill()
    with watching() as desk:
        shows("Not reporting", "Abnormal sound")
        assert "was not watching" in desk.plant.sight("pump", desk.plant.machines()["pump"]).headline.message
        desk.plant.remove("pump")
    with watching() as desk:
        daemon(name="fan", mqtt=mqtt, audio={"command": ["sleep", "600"]})
        until(lambda: "fan" in titles(desk.plant))
        assert list(titles(desk.plant)) == ["fan"]
