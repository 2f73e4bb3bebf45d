import threading
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.notify import daemon_output, target_queue
from edgeasd.outputs.notify.attempt import AttemptResult, Notice, attempt
from edgeasd.outputs.notify.checks import check_targets
from edgeasd.outputs.notify.notices import Notices
from edgeasd.outputs.notify.settings import Target
from edgeasd.outputs.notify.urls import service_for
from edgeasd.service.config import Config, load_config
from tests.outputs.machine import alert, opened
from tests.outputs.receivers import SECRET, MailServer, Webhook
from tests.rig import free_port, until


@pytest.fixture
def webhook(stack):
    return stack.enter_context(closing(Webhook()))


@pytest.fixture
def mail(stack):
    return stack.enter_context(closing(MailServer()))


@pytest.fixture
def service(monkeypatch):
    """In place of Apprise, for the rules of the queues. `answer(host, notice)` gives each outcome."""
    fake = SimpleNamespace(sent=[], answer=lambda host, notice: AttemptResult())
    fake.to = lambda host: [notice.title for to, notice in fake.sent if to == host]

    def pretend(target, notice, reached=()):
        host = target.url.get_secret_value().partition("://")[2]
        outcome = fake.answer(host, notice) if notice else AttemptResult()
        if notice and not outcome.error:
            fake.sent.append((host, notice))
        return outcome

    monkeypatch.setattr(target_queue, "attempt", pretend)
    return fake


def test_an_alert_raised_in_an_outage_reaches_both_after_a_kill(daemon, feed, webhook, mail):
    about = {"name": "pump1", "location": "Hall <2>", "dashboard_url": "http://pi.example:8750/"}
    run = daemon(
        audio=feed.audio, notify=[webhook.url, mail.url], env={"PYTHONPROFILEIMPORTTIME": "1"}, **about
    )
    feed.play(np.zeros(16_000 * 30))
    raised = run.wait("alert", status="raised")
    run.until(lambda: any(len(each["problems"]) == 2 for each in run.events("health")))
    assert all("waiting for notify target" in each for each in run.events("health")[-1]["problems"])
    assert "notify.sender" in run.log and "apprise" not in run.log  # which lists all that was imported
    assert SECRET not in str([run.log, run.events("health"), run.events("alert")])
    run.kill()
    assert not any(SECRET.encode() in path.read_bytes() for path in run.state.rglob("*") if path.is_file())

    webhook.up(), mail.up(), run.start()
    run.until(lambda: webhook.notices and mail.mails)
    notice, letter = webhook.notices[0], mail.mails[0]
    assert notice["title"] == letter["Subject"] == "Alarm: pump1 (Hall <2>)"
    for text in (notice["message"], letter.get_body(["plain"]).get_content()):
        assert f"http://pi.example:8750/machines/pump1/alerts/{raised['id']}" in text
        assert raised["message"] in text.replace("\xa0", " ")


def test_a_wrong_address_neither_blocks_nor_floods_the_others(machine, mail):
    pump = machine(notify=mail.up().url + ",nobody@example.com,zoe@example.com")
    pump.post()
    pump.complains("missed some recipients of notify target 1 (mailto)")
    assert [letter["To"] for letter in mail.mails] == ["desk@example.com", "zoe@example.com"]


def test_a_wrong_cc_does_not_flood_the_others(machine, mail):
    pump = machine(notify=mail.up().url + "&cc=nobody@example.com")
    pump.post()
    pump.complains("missed some recipients")
    until(lambda: not pump.outbox.targets())
    assert len(mail.mails) == 1


def test_a_greylisted_recipient_gets_everything_and_holds_up_nobody(machine, mail):
    def subjects(name):
        return [letter["Subject"] for letter in mail.mails if letter["To"] == f"{name}@example.com"]

    mail.greylist = {"zoe@example.com"}
    pump = machine(notify=mail.up().url + ",zoe@example.com")
    pump.post(), pump.post(status="cleared")
    until(lambda: len(subjects("desk")) == 2)
    pump.complains("status 451, to try later")
    mail.greylist = set()
    until(lambda: not pump.outbox.targets() and not pump.problems)
    assert sorted(subjects("zoe")) == sorted(subjects("desk")) == ["Alarm cleared: pump1", "Alarm: pump1"]


def test_a_recipient_who_is_put_off_is_tried_for_a_day(machine, service, monkeypatch):
    clock, tries = SimpleNamespace(now=0), []
    monkeypatch.setattr(target_queue, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(target_queue, "LAST_RETRY_S", 0.01)
    service.answer = lambda *_: tries.append(1) or AttemptResult(error="451", fault="busy", reached=["desk"])
    pump = machine(notify="json://a")
    pump.post()
    until(lambda: len(tries) > 20)
    clock.now = 86_401
    pump.complains("missed some recipients")


def test_a_slow_webhook_is_waited_for(webhook):
    webhook.up().status = lambda _: time.sleep(6) or 200
    assert attempt(Target(url=webhook.url), Notice(title="a", body="b")) == AttemptResult()


def test_a_server_that_never_answers_gets_each_a_few_times(machine, service, monkeypatch):
    monkeypatch.setattr(target_queue, "FIRST_RETRY_S", 1e-5)
    got = []
    service.answer = lambda _, notice: got.append(notice.title) or AttemptResult(error="x", fault="uncertain")
    pump = machine(notify="json://a")
    pump.post(), pump.post(status="cleared")
    until(lambda: not pump.outbox.targets())
    pump.complains("may not have reached")
    assert sorted(got) == ["Alarm cleared: pump1"] * 6 + ["Alarm: pump1"] * 6


def test_a_long_notification_arrives_whole_in_pieces_although_one_fails(webhook):
    url = f"ntfy://127.0.0.1:{webhook.port}/alarms"
    assert (service_for(url).mode, service_for(url).host) == ("private", "127.0.0.1")
    statuses = iter([200, 42901])
    webhook.up().status = lambda notice: (
        41301 if len(notice["message"].encode()) > 4095 else next(statuses, 200)
    )
    notice = Notice(title="Power cut", body="\n".join(f"Kühlpumpe-{n:03}" for n in range(700)))
    first = attempt(Target(url=url), notice)
    assert (first.fault, len(webhook.notices)) == ("busy", 2) and "status 429" in first.error
    assert attempt(Target(url=url), notice, first.reached) == AttemptResult()
    pieces = sorted(webhook.notices, key=lambda piece: piece["title"])
    assert "".join("".join(piece["message"] for piece in pieces).split()) == "".join(notice.body.split())
    webhook.status = lambda _: 40014
    assert attempt(Target(url=url), notice).fault == "message"


def test_each_failure_is_named_by_its_cause(webhook, mail, stack):
    released = threading.Event()
    stack.callback(released.set)
    webhook.up().status = lambda notice: 301 if notice["title"] == "moved" else released.wait() and 200
    cases = [
        (webhook.url, "moved", "target", "status 301, a redirect"),
        (f"{webhook.url}/ssl?rto=0.5", "slow", "uncertain", "did not answer in time"),
        (webhook.url.replace("json", "jsons"), "", "target", "TLS handshake failed"),
        (f"json://127.0.0.1:{free_port()}/certificate", "", "target", "connection was refused"),
        (f"{mail.up().url}&user=pump1&pass={SECRET}", "", "target", "password was refused"),
        (f"{mail.url}&mode=starttls", "", "target", "does not offer the TLS"),
        (f"{mail.url}&mode=ssl", "", "target", "TLS handshake failed"),
    ]
    for url, title, fault, cause in cases:
        result = attempt(Target(url=url), Notice(title=title, body="b"))
        assert cause in str(result.error) and result.fault == fault and SECRET not in str(result), url


def test_doctor_sends_a_test_and_names_causes_without_secrets(webhook):
    webhook.up().status = lambda notice: 200 if not webhook.notices else 401
    targets = Config(notify=[webhook.url, webhook.url, f"nosuchservice://{SECRET}"]).notify
    good, refused, unknown = check_targets(targets, Notices("pump1", None, None), send=True)
    assert (good.result, webhook.titles) == ("ok", ["Test: pump1"])
    assert "HTTP status 401" in refused.message and "cannot use this URL" in unknown.message
    assert SECRET not in str([good, refused, unknown])


def test_a_target_that_hangs_holds_up_neither_another_nor_mqtt(machine, service, mosquitto):
    released, subscriber = threading.Event(), mosquitto.subscribe()
    service.answer = lambda host, _: (host != "slow" or released.wait()) and AttemptResult()
    pump = machine(
        mosquitto.url, notify=["json://slow", "json://all", {"url": "json://few", "alarms_only": True}]
    )
    pump.post(severity="warning"), pump.post(), pump.post(status="cleared")
    everything = ["Warning: pump1", "Alarm: pump1", "Alarm cleared: pump1"]
    subscriber.wait("alert", status="cleared")
    until(lambda: (service.to("all"), service.to("few")) == (everything, everything[1:]))
    released.set()
    until(lambda: service.to("slow") == everything)


def test_one_notification_that_is_turned_down_blocks_no_other(machine, service):
    service.answer = lambda _, notice: (
        AttemptResult(error="bad", fault="message") if "odd" in notice.body else AttemptResult()
    )
    pump = machine(notify="json://a")
    pump.post(message="odd"), pump.post(severity="warning")
    pump.complains("One notification was turned down")
    assert service.to("a") == ["Warning: pump1"]


def test_what_a_wrong_url_has_refused_is_kept_for_the_corrected_one(machine, service, monkeypatch):
    monkeypatch.setattr(target_queue, "LAST_RETRY_S", 0.01)
    tries = []
    service.answer = lambda *_: tries.append(1) or AttemptResult(error="400", fault="message")
    pump = machine(notify="json://a")
    pump.post(), pump.post(status="cleared")
    until(lambda: len(tries) > 20)
    assert pump.outbox.waiting(*pump.outbox.targets()) == 2


def test_what_waits_follows_a_url_that_is_corrected_or_moved(machine, service, tmp_path):
    service.answer = lambda *_: AttemptResult(error="down")
    before = machine(folder=tmp_path / "state", notify=["json://typo", "json://b", "json://gone"])
    before.post()
    before.close()
    service.answer = lambda host, _: AttemptResult(error="down" if host in ("typo", "gone") else None)
    after = machine(folder=tmp_path / "state", notify=["json://a", "json://new", "json://newer", "json://b"])
    until(lambda: not after.outbox.targets())
    assert (service.to("a"), service.to("b")[:1], service.to("new")) == (
        ["Alarm: pump1"],
        ["Alarm: pump1"],
        [],
    )


def test_an_alarm_is_repeated_until_it_is_acknowledged(machine, service, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(daemon_output, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pump = machine(notify=[{"url": "json://again", "repeat_s": 600}, "json://once"])
    alarm, warning = alert(), opened(alert(severity="warning"))

    def reminders(minutes, muted_s=None, **marks):
        before = len(service.sent)
        for _ in range(minutes):
            pump.report(alerts=[opened(alarm, **marks), warning], muted_s=muted_s)
            clock.now += 60
        until(lambda: not pump.outbox.targets())
        return len(service.sent) - before

    assert (reminders(25), reminders(25, muted_s=10), reminders(15)) == (2, 0, 1)
    assert reminders(25, acknowledged=True) == 0
    assert service.to("again") == ["Alarm not acknowledged: pump1"] * 3


@pytest.mark.parametrize(
    "text",
    [
        f"[{SECRET}]",
        f"[{{url: 'json://{SECRET}', repeat_s: 1}}]",
        f"[{{url: 'json://{SECRET}', alarm_only: true}}]",
        f"\n- json://{SECRET}:\n    alarms_only: true",
        f"[['json://{SECRET}']]",
    ],
)
def test_a_bad_setting_is_refused_without_repeating_the_url(tmp_path, text):
    (tmp_path / "config.yaml").write_text(f"notify: {text}")
    with pytest.raises(EdgeasdError, match=r"notify\.0") as error:
        load_config(tmp_path / "config.yaml")
    assert SECRET not in str(error.value)
