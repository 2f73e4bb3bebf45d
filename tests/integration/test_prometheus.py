"""A real Prometheus scrapes the dashboard, evaluates the shipped rules, and answers Grafana's queries."""

import json
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.rig import free_port, program, until
from tests.web.parts import PASSWORD, alert, dashboard, status, window

MONITORING = Path(__file__).parents[2] / "monitoring"


@contextmanager
def prometheus(folder, target, password_file):
    """Gives a function that asks a query. The rules are the shipped ones, without their waits."""
    subprocess.run([program("promtool"), "check", "rules", MONITORING / "prometheus-rules.yml"], check=True)
    rules = yaml.safe_load((MONITORING / "prometheus-rules.yml").read_text())
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
    job = {"job_name": "edgeasd", "static_configs": [{"targets": [target]}]}
    job["basic_auth"] = {"username": "prometheus", "password_file": str(password_file)}
    config = {"global": {"scrape_interval": "2s", "evaluation_interval": "1s"}, "scrape_configs": [job]}
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config | {"rule_files": ["rules.yml"]}))
    address, opener = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query):
        with (
            suppress(OSError),
            opener.open(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as r,
        ):
            return [sample["metric"] for sample in json.load(r)["data"]["result"]]
        return []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *flags], cwd=folder) as process:
        try:
            yield ask
        finally:
            process.terminate()


def test_prometheus_fires_each_rule_and_answers_each_panel(mosquitto, tmp_path):
    publisher = mosquitto.subscribe("nothing")
    machines = {
        "good": status(),
        "bad": status([alert()]),
        "faint": status([alert(severity="warning")]),
        "muted": status([alert()], state="muted", muted_s=3_600),
        "deaf": status([alert("microphone")], state="microphone_fault", muted_s=3_600),
        "gone": status(state="offline"),
        "stuck": status(ok=False),
        "full": status(problems=["The disk is full."]),
    }
    for name, reported in machines.items():
        publisher.publish(f"edgeasd/{name}/health", reported.health.model_dump_json(), retain=True)
        publisher.publish(f"edgeasd/{name}/state", window(duration_s=600).model_dump_json(), retain=True)
    (password_file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    with (
        dashboard(
            "--mqtt", mosquitto.url, "--password-file", password_file, "--state-dir", tmp_path
        ) as server,
        prometheus(tmp_path, server.url.removeprefix("http://"), password_file) as ask,
    ):

        def firing():
            return {
                (each["alertname"].removeprefix("Edgeasd"), each.get("machine")) for each in ask("ALERTS")
            }

        expected = {("Alarm", "bad"), ("Alarm", "deaf"), ("Warning", "faint"), ("NotReporting", "gone")}
        until(lambda: firing() == expected | {("NoVerdict", "stuck"), ("Problem", "full")}, firing)
        for panel in json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]:
            query = panel["targets"][0]["expr"].replace("$machine", ".*")
            until(lambda query=query: ask(query), query)

        mosquitto.kill()
        until(
            lambda: ("BrokerUnreachable", None) in firing() and "NotReporting" not in dict(firing()), firing
        )
        server.terminate()
        until(lambda: firing() == {("DashboardDown", None)}, firing)


@pytest.mark.parametrize(
    ("states", "fires"),
    [
        (["No verdict", "Listening"] * 8, True),
        (["Starting", "Not reporting", "Microphone fault"] * 5, True),
        (["No verdict", "Sounds normal"] * 8, False),
        (["Starting"] + ["Not reporting"] * 15, False),
    ],
)
def test_a_machine_that_is_not_judged_fires_one_alert_whichever_way_its_state_alternates(
    states, fires, tmp_path
):
    """Each state lasts a minute. The rule is the shipped one, with its wait."""
    series = [
        {
            "series": f'edgeasd_machine_info{{machine="fan", state="{state}"}}',
            "values": " ".join("1" if each == state else "stale" for each in states),
        }
        for state in set(states)
    ]
    query = 'count by (machine) (ALERTS{alertname="EdgeasdNoVerdict", alertstate="firing"})'
    check = {
        "expr": query,
        "eval_time": "14m",
        "exp_samples": [{"labels": '{machine="fan"}', "value": 1}] * fires,
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    content = {"rule_files": [str(MONITORING / "prometheus-rules.yml")], "tests": [test]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(content))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)
