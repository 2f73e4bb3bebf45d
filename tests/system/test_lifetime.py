"""One computer's life, in order: each test starts from what the one before it left. Run `make system`."""

import json
import re
import textwrap
from contextlib import closing

import pytest

from tests.system.image import PROJECT
from tests.system.machine import VirtualMachine

STATE, CONFIG, UNIT = "/var/lib/edgeasd/pump1", "/etc/edgeasd/pump1.yaml", "edgeasd@pump1"
DASHBOARD, PLANT = "edgeasd-dashboard", "/etc/edgeasd/plant.yml"
WEBHOOK = """python3 -uc "
from http.server import BaseHTTPRequestHandler, HTTPServer
class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers['Content-Length'])))
        self.send_response(200)
        self.end_headers()
HTTPServer(('127.0.0.1', 8099), Hook).serve_forever()" """
READ_HISTORY = f"""/opt/edgeasd/venv/bin/python -I -c "
import json, pathlib, time
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
history = History(StateFolder(pathlib.Path('{STATE}')))
windows = history.series(time.time() - 86_400, time.time(), 1)['count'].sum()
print(json.dumps([int(windows), [each.raised.id for each in history.incidents()]]))" """


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    with closing(VirtualMachine(tmp_path_factory.mktemp("vm"))) as machine:
        machine.reply()
        machine.play("healthy")
        machine.subscribe()
        machine.run(f"systemctl start {UNIT}")
        machine.name = json.loads(machine.run(f"cat {STATE}/machine.json"))["name"]
        yield machine


def scores(vm):
    lines = vm.run(f"edgeasd replay /srv/test.wav --model {STATE}/model --json 2>/dev/null").splitlines()
    return [event["score"] for event in map(json.loads, lines) if event["type"] == "window"]


def hears_a_healthy_machine(vm):
    vm.subscribe()
    vm.wait(vm.name, "state", anomalous=False)
    vm.wait(vm.name, "health", state="monitoring", ok=True)


def raises_and_clears_an_alert(vm):
    vm.subscribe()
    vm.play("faulty")
    alert = vm.wait(vm.name, "alert", kind="anomaly", status="raised")
    vm.play("healthy")
    vm.wait(vm.name, "alert", id=alert["id"], status="cleared")
    return alert["id"]


def test_an_upgrade_keeps_the_name_the_model_and_the_history(vm):
    alert = raises_and_clears_an_alert(vm)
    windows = {window["time"] for window in vm.events(vm.name, "state")}
    fingerprint = f"cat {STATE}/model/* {CONFIG} | sha256sum"
    files, before = vm.run(fingerprint), scores(vm)

    said = vm.run("/mnt/systemd/install.sh pump1 pump2 --device pump2 --mqtt mqtt://127.0.0.1 --dashboard")
    assert f"edgeasd/{vm.name}/alert" in said and "edgeasd/pump2/alert" in said
    assert vm.unit("edgeasd@pump2", "ActiveState") == vm.unit(DASHBOARD, "ActiveState") == "active"
    vm.run(f"systemctl disable --now edgeasd@pump2 {DASHBOARD}")

    hears_a_healthy_machine(vm)
    assert vm.run(fingerprint) == files and scores(vm) == pytest.approx(before, rel=1e-4) and before
    kept_windows, kept_alerts = json.loads(vm.run(READ_HISTORY))
    assert kept_windows >= len(windows) > 0 and alert in kept_alerts


def test_the_hardened_unit_hears_a_fault(vm):
    alert = raises_and_clears_an_alert(vm)
    vm.run(f"test -s {STATE}/evidence/{alert}/alert.flac")
    assert vm.run(f"stat -c %U /proc/{vm.unit(UNIT, 'MainPID')}") == "edgeasd"
    assert vm.run("find /var/cache/edgeasd/pump1 -name checksum")


def test_the_hardened_unit_learns_on_site_and_takes_feedback(vm):
    def takes_over(version):
        vm.wait(vm.name, "health", model_version=version, training=False, problems=[])

    vm.subscribe()
    vm.run("edgeasd relearn --name pump1")
    vm.until(
        lambda: any(e["learning"]["can_finish"] for e in vm.events(vm.name, "health", state="relearning")),
        "minute of learning",
    )
    vm.run("edgeasd finish-learning --name pump1")
    takes_over(2)
    vm.play("faulty")
    alert = vm.wait(vm.name, "alert", kind="anomaly", status="raised")
    vm.play("healthy")
    vm.run(f"edgeasd normal {alert['id']} --name pump1")
    takes_over(3)
    assert "killed" not in vm.run(f"journalctl -u {UNIT}")
    vm.run("edgeasd rollback 1 --name pump1")
    hears_a_healthy_machine(vm)


def test_the_dashboard_starts_without_settings_and_makes_its_password(vm):
    vm.run(f"mv {PLANT} /root; systemctl start {DASHBOARD}")
    vm.until(lambda: not vm.attempt("test -s /var/lib/edgeasd-dashboard/password")[1], "password")
    fetch = "python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8750').read())\""
    vm.until(lambda: vm.name in vm.attempt(fetch)[0], "page")
    vm.run(f"systemctl stop {DASHBOARD}; mv /root/plant.yml {PLANT}")


def test_both_units_notify_a_webhook(vm):
    def notified(words):
        vm.until(lambda: words in vm.run("cat /run/notified"), f"notification with '{words}'")

    vm.run(f": >/run/notified; systemd-run -u webhook -p StandardOutput=append:/run/notified {WEBHOOK}")
    vm.run(f"echo 'notify: [json://127.0.0.1:8099]' | tee -a {CONFIG} {PLANT}; systemctl restart {UNIT}")
    notified(raises_and_clears_an_alert(vm))
    vm.run(f"systemctl stop {UNIT}; sed -i '$d' {CONFIG}; systemctl start {DASHBOARD}")
    notified(f"{vm.name}: Its service was stopped.")
    vm.run(f"systemctl start {UNIT}")
    notified(f"{vm.name} is reporting again")
    vm.run(f"systemctl stop {DASHBOARD} webhook")


def test_a_removed_sound_card_is_an_alert_until_it_is_back(vm):
    process = vm.unit(UNIT, "MainPID")
    vm.subscribe()
    vm.run("echo snd_aloop.0 >/sys/bus/platform/drivers/snd_aloop/unbind")
    alert = vm.wait(vm.name, "alert", kind="microphone", status="raised")
    vm.wait(vm.name, "health", state="microphone_fault", ok=False)
    vm.run("echo snd_aloop.0 >/sys/bus/platform/drivers/snd_aloop/bind")
    vm.wait(vm.name, "alert", id=alert["id"], status="cleared")
    hears_a_healthy_machine(vm)
    assert vm.unit(UNIT, "MainPID") == process


def test_the_watchdog_restarts_a_frozen_daemon(vm):
    process = vm.unit(UNIT, "MainPID")
    assert "Watchdog timeout" not in vm.run(f"journalctl -u {UNIT}")
    vm.run(f"kill -STOP {process}")
    vm.until(lambda: vm.unit(UNIT, "MainPID") not in (process, "0"), "restart")
    assert "Watchdog timeout" in vm.run(f"journalctl -u {UNIT}")
    hears_a_healthy_machine(vm)


def test_it_monitors_again_after_a_reboot(vm):
    boot = vm.run("cat /proc/sys/kernel/random/boot_id")
    vm.reboot()
    assert vm.run("cat /proc/sys/kernel/random/boot_id") != boot
    vm.play("healthy")
    hears_a_healthy_machine(vm)


def test_a_backup_of_the_running_service_restores_on_another_board(vm):
    before = scores(vm)
    vm.run("edgeasd backup /root/pump1.zip --name pump1")
    alerts = json.loads(vm.run(READ_HISTORY))[1]
    output, status = vm.attempt("edgeasd restore /root/pump1.zip")
    assert status and f"systemctl stop {UNIT}" in output
    vm.run(
        f"systemctl stop {UNIT}; rm -r {STATE} {CONFIG} /etc/machine-id; systemd-id128 new >/etc/machine-id"
    )
    vm.run(f"edgeasd restore /root/pump1.zip; systemctl start {UNIT}")
    hears_a_healthy_machine(vm)
    assert scores(vm) == before and set(alerts) <= set(json.loads(vm.run(READ_HISTORY))[1])


def test_two_machines_share_one_card_as_the_manual_says(vm):
    page = (PROJECT / "docs/installation.md").read_text()
    example = textwrap.dedent(re.search(r"^    pcm_slave\..*?\n\n", page, re.DOTALL | re.MULTILINE)[0])
    example = re.sub(r'"hw:.*?"', '"hw:CARD=Quad,DEV=1"', example).replace("S32_LE", "S16_LE")
    vm.play("four", "Quad", channels=4)
    vm.run(f"cat >/etc/asound.conf <<'END'\n{example}END")
    # The example gives pump1 the second input, and pump2 the fourth, where the fault is.
    vm.run(f"""sed -i 's/^  device: .*/  device: pump1/' {CONFIG}
        rm -r /var/lib/edgeasd/pump2/*; cp -a {STATE}/model /var/lib/edgeasd/pump2/""")
    vm.run(f"systemctl restart {UNIT}")
    vm.subscribe()
    vm.run("systemctl start edgeasd@pump2")
    vm.wait("pump2", "alert", kind="anomaly", status="raised")
    vm.run("systemctl stop edgeasd@pump2")
    assert vm.events(vm.name, "state", anomalous=False) and not vm.events(vm.name, "alert", kind="anomaly")
    hears_a_healthy_machine(vm)


def test_uninstalling_keeps_the_data_until_it_is_purged(vm):
    vm.run(f"/mnt/systemd/install.sh --uninstall; test -s {CONFIG}; test -s {STATE}/model/manifest.json")
    assert vm.unit(UNIT, "ActiveState") == "inactive"
    vm.run("/mnt/systemd/install.sh --uninstall --purge")
    assert not vm.run(
        "find /etc /opt /usr/local /var/cache /var/lib -name '*edgeasd*'; getent passwd edgeasd || :"
    )
