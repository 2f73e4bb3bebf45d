from contextlib import ExitStack, closing
from itertools import count

import pytest

from edgeasd.outputs.mqtt import checks, name_claim, publisher
from edgeasd.outputs.notify import target_queue
from tests.outputs.brokers import OldBroker
from tests.outputs.machine import Machine
from tests.rig import Mosquitto


@pytest.fixture
def hasty(monkeypatch):
    """Shorter waits between attempts."""
    monkeypatch.setattr(publisher, "FIRST_RETRY_S", 0.05)
    monkeypatch.setattr(publisher, "LAST_RETRY_S", 0.1)
    monkeypatch.setattr(publisher, "RESEND_S", 0.2)
    monkeypatch.setattr(publisher, "TICK_S", 0.02)
    for module in (name_claim, checks):
        monkeypatch.setattr(module, "ANSWER_S", 0.03)
    monkeypatch.setattr(target_queue, "FIRST_RETRY_S", 0.05)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def broker(stack, tmp_path):
    """Starts mosquitto with further lines of settings, and with access rules for anonymous users."""

    def start(*lines, rules=None):
        if rules is not None:
            (tmp_path / "rules").write_text(rules)
            lines += (f"acl_file {tmp_path}/rules",)
        return stack.enter_context(Mosquitto(tmp_path, ["allow_anonymous true", *lines]))

    return start


@pytest.fixture
def old(stack):
    return lambda behind, **how: stack.enter_context(closing(OldBroker(behind, **how)))


@pytest.fixture
def machine(stack, tmp_path, hasty):
    numbers = count()

    def start(url=None, folder=None, **config):
        config["mqtt"] = config.get("mqtt", {}) | {"url": url}
        return stack.enter_context(closing(Machine(folder or tmp_path / f"state{next(numbers)}", **config)))

    return start
