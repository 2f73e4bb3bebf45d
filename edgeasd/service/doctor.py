"""Checks of an installation, each with what to do about it. They change nothing."""

import grp
import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import suppress

from edgeasd.audio.framing import Framing
from edgeasd.disk import nearest_existing
from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.model import Model
from edgeasd.model.recipe import load_recipe
from edgeasd.outputs.finding import Finding
from edgeasd.outputs.mqtt.checks import check_broker
from edgeasd.outputs.notify.checks import check_targets
from edgeasd.outputs.notify.notices import Notices
from edgeasd.service import microphone_check
from edgeasd.service.config import Config
from edgeasd.service.instance import Instance
from edgeasd.service.microphone_check import DEVICES
from edgeasd.state.control import Control, NotRunningError
from edgeasd.state.folder import SYSTEM_ROOT
from edgeasd.training.faintest import faintest_in_words
from edgeasd.wording import duration

SERVICE_USER = "edgeasd"
NEEDED_MB = 200
"""For a model, the one before it and the one being trained."""


def examine(config: Config, notify: bool = False) -> Iterator[Finding]:
    """`notify` sends a test message to each of the config's targets."""
    instance = Instance.of(config)
    model, about_model = _model(config, instance)
    yield from _permissions(config, instance)
    yield from _microphone(config, instance, model)
    yield from _outputs(config, instance, notify)
    yield about_model
    if model:
        yield Finding("sensitivity", "ok", faintest_in_words(model.summary.faintest))
    yield _disk(config, instance)


def _permissions(config: Config, instance: Instance) -> Iterator[Finding]:
    user, findings = f"user {os.getuid()}", []
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    system = instance.folder.path.is_relative_to(SYSTEM_ROOT)
    if system and user != SERVICE_USER:
        remedy = f"run this with: sudo -u {SERVICE_USER}"
        findings.append(
            Finding("permissions", "warn", f"checked as {user}, not as the service's user", remedy)
        )
    if closed := [node for node in sorted(DEVICES.glob("pcm*c")) if not os.access(node, os.R_OK | os.W_OK)]:
        group = grp.getgrgid(closed[0].stat().st_gid).gr_name
        remedy = f"sudo adduser {user} {group}, then log in again"
        findings.append(Finding("permissions", "fail", f"{user} may not open {closed[0]}", remedy))
    if not os.access(folder := nearest_existing(instance.folder.path), os.W_OK | os.X_OK):
        remedy = (
            f"give {user} the folder, choose another --state-dir, or check that the disk is not read-only"
        )
        findings.append(Finding("permissions", "fail", f"{user} cannot write to {folder}", remedy))
    for secret in filter(None, (config.mqtt.password_file, config.mqtt.key_file)):
        with suppress(OSError):
            if secret.stat().st_mode & 0o004:
                findings.append(
                    Finding("permissions", "warn", f"anyone can read {secret}", f"chmod o-r {secret}")
                )
    yield from findings or [Finding("permissions", "ok", f"{user} can use {instance.folder.path}")]


def _microphone(config: Config, instance: Instance, model: Model | None) -> Iterator[Finding]:
    control = Control(instance.folder)
    try:  # a running daemon holds the microphone, so ask it
        health = control.status().health
        yield from (Finding("daemon", "fail", problem, "see the checks below") for problem in health.problems)
        heard = microphone_check.ask_daemon(control, health)
    except NotRunningError:
        to_learn = Framing(1, extra_channels=config.audio.layout.channels if config.audio.layout else ())
        heard = microphone_check.listen(config.audio, model.framing() if model else to_learn)
    yield from microphone_check.findings(heard, config.audio, config.learning.silence_dbfs)


def _outputs(config: Config, instance: Instance, notify: bool) -> Iterator[Finding]:
    name, page = instance.name, config.page(instance.name)
    if config.mqtt.url:
        yield from check_broker(config.mqtt, name, instance.client_id, config.location, page)
    elif not config.notify:
        yield Finding("broker", "warn", "none is set, so alerts reach nobody", "set mqtt.url or notify")
    if config.notify:
        yield from check_targets(config.notify, Notices(name, config.location, page), send=notify)
    elif notify:
        yield Finding("notify", "fail", "there is nobody to send a test to", "list URLs under notify")


def _model(config: Config, instance: Instance) -> tuple[Model | None, Finding]:
    folder = instance.model
    try:
        if not (folder.is_dir() and any(folder.iterdir())):
            load_recipe(config.learning.recipe, config.learning.window_s)
            store.check_destination(folder)
            hours = duration(config.learning.hours * 3600)
            return None, Finding("model", "ok", f"none in {folder} yet; it learns for {hours}")
        model = store.load_model(folder)
    except (EdgeasdError, OSError) as error:
        return None, Finding("model", "fail", str(error), f"to learn on site instead, move {folder} away")
    message = f"{model.recipe.name}, trained on {duration(model.summary.heard_s)} of sound"
    if not model.summary.firm:
        return model, Finding(
            "model", "warn", f"{message}: too little for a firm threshold", "edgeasd relearn"
        )
    return model, Finding("model", "ok", message)


def _disk(config: Config, instance: Instance) -> Finding:
    folder = nearest_existing(instance.folder.path)
    free_mb = shutil.disk_usage(folder).free / 1e6
    message = f"{free_mb:,.0f} MB free in {folder}"
    if free_mb < NEEDED_MB:
        return Finding("disk", "fail", message, f"free at least {NEEDED_MB} MB, which training needs")
    if free_mb < NEEDED_MB + config.storage.quota_mb:
        return Finding("disk", "warn", message, "free some space, or lower storage.quota_mb")
    return Finding("disk", "ok", message)
