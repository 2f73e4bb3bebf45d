import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.audio.window import Window
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.monitor.incidents import Incidents
from edgeasd.service.backup import archive, snapshot
from edgeasd.service.backup.create import create_backup
from edgeasd.service.backup.restore import Place, restore_backup
from edgeasd.service.config import Config, load_config
from edgeasd.service.learning.manager import ModelManager
from edgeasd.state.folder import StateFolder, find_state_folders
from edgeasd.state.history import History
from tests.rig import until

FROZEN = Path(__file__).parents[1] / "released/0.1.0"


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def restore(file, state):
    return restore_backup(file, archive.read_manifest(file), Place.choose("unused", state, None))


@pytest.fixture
def machine(tmp_path):
    return StateFolder(shutil.copytree(FROZEN / "state", tmp_path / "old/pump1"))


@pytest.fixture
def saved(machine, tmp_path):
    create_backup(file := tmp_path / "pump1.zip", machine)
    return file


def test_a_running_machine_moves_with_its_name_history_and_scores(edgeasd, daemon, feed, mosquitto, tmp_path):
    def windows(running):
        running.wait("health")
        feed.play(pump(41, 5))
        running.wait("window", 4)
        return [(event["name"], event["score"]) for event in running.events("window")[:4]]

    model = shutil.copytree(FROZEN / "state/model", tmp_path / "bench-model")
    old = daemon("--model", model, audio=feed.audio)
    before = windows(old)
    file, state = tmp_path / "pump.zip", tmp_path / "new/other"
    assert not edgeasd("backup", file, "--state-dir", old.state).returncode
    assert file.stat().st_mode & 0o777 == 0o600
    refused = edgeasd("restore", file, "--state-dir", old.state)
    assert refused.returncode == 1 and "stop it first" in refused.stderr
    old.kill()
    shutil.rmtree(model)

    assert not edgeasd("restore", file, "--state-dir", state).returncode
    assert History(StateFolder(state)).series(0, 2**33, 1)["count"].sum() >= 4
    assert load_config(tmp_path / "new/other.yaml").audio == load_config(old.config).audio
    subscriber = mosquitto.subscribe(f"edgeasd/{before[0][0]}/#")
    assert windows(daemon("--mqtt", mosquitto.url, state_dir=state, audio=feed.audio)) == before
    subscriber.wait("health")


def test_every_file_comes_back_with_its_age_and_what_it_replaces_is_kept(machine, tmp_path):
    (machine.path / "unforeseen").write_text("secret")
    (machine.path / "unforeseen").chmod(0o600)
    os.utime(clip := next(machine.evidence.iterdir()), (1e9, 1e9))
    create_backup(file := tmp_path / "pump1.zip", machine)
    before = contents(machine.path)
    (machine.path / "later").touch()

    (kept,) = restore(file, machine.path)
    after = contents(machine.path)
    assert {name for name in before | after if before.get(name) != after.get(name)} == {
        "machine.json",
        "name",
    }
    assert clip.stat().st_mtime == 1e9 and (machine.path / "unforeseen").stat().st_mode & 0o777 == 0o600
    assert contents(kept / "pump1") == before | {"later": b""}
    assert find_state_folders(machine.path.parent) == [machine]


def test_the_files_that_the_config_names_move_with_it(machine, tmp_path):
    (tmp_path / "old/secret").write_text("hunter2")
    text = (
        f"# mine\nstate_dir: {machine.path}\nmqtt: {{url: 'mqtt://b', username: u, password_file: secret}}\n"
    )
    (config := tmp_path / "old/pump1.yaml").write_text(text, "utf-16")
    create_backup(file := tmp_path / "pump1.zip", machine, config)
    restore(file, machine.path)
    assert config.read_text("utf-16") == text

    shutil.rmtree(tmp_path / "old")
    restore(file, state := tmp_path / "new/pump1")
    moved = load_config(tmp_path / "new/pump1.yaml")
    assert (moved.state_dir, moved.mqtt.password_file.read_text()) == (state, "hunter2")
    assert moved.mqtt.password_file.stat().st_mode & 0o777 == 0o600


def test_a_config_from_the_installer_does_not_rename_the_machine(saved, tmp_path):
    (config := tmp_path / "fan.yaml").write_text("name: fan\nalerts: {sensitivity: 2}\n")
    restore(saved, tmp_path / "fan")
    assert (load_config(config).name, load_config(config).alerts.sensitivity) == ("pump1", 2)


def test_files_that_change_during_the_copy_still_match(tmp_path, monkeypatch):
    (folder := tmp_path / "state").mkdir()
    copy, writes = snapshot._copy, iter(range(2, 5))

    def write(number):
        for path in folder.iterdir():
            path.unlink()
        for name in ("index", f"data{number}"):
            (folder / name).write_text("x" * number)

    def copy_then_write(*arguments):
        copy(*arguments)
        if number := next(writes, None):
            write(number)

    write(1)
    monkeypatch.setattr(snapshot, "_copy", copy_then_write)
    _, copies = snapshot.snapshot({"state": folder}, (), os.getuid(), tmp_path)
    assert {name: path.read_text() for name, path in copies.items()} == {
        "state/index": "xxxx",
        "state/data4": "xxxx",
    }


def test_a_backup_replaces_only_an_earlier_one_and_never_with_a_damaged_model(machine, saved, tmp_path):
    create_backup(saved, machine)
    (notes := tmp_path / "notes.txt").write_text("mine")
    next((machine.path / "model").glob("*.onnx")).write_bytes(b"")
    before = contents(tmp_path)
    for file, cause in ((saved, "damaged"), (notes, "not a backup"), (machine.path / "b.zip", "inside")):
        with pytest.raises(EdgeasdError, match=cause):
            create_backup(file, machine)
    assert contents(tmp_path) == before


def test_a_new_card_does_not_replace_the_backup_until_it_is_restored(machine, saved, tmp_path):
    good, card = saved.read_bytes(), StateFolder(tmp_path / "new/pump1")
    card.path.mkdir(parents=True)
    shutil.copyfile(machine.identity, card.identity)
    with pytest.raises(EdgeasdError, match="it holds a model and this machine has none"):
        create_backup(saved, card)
    shutil.copytree(FROZEN / "model", card.path / "model")
    for path in card.path.rglob("*"):
        os.utime(path, (a_day_later := archive.read_manifest(saved).time_s + 86_400, a_day_later))
    with pytest.raises(EdgeasdError, match="started afresh"):
        create_backup(saved, card)
    assert saved.read_bytes() == good
    restore(saved, card.path)
    assert create_backup(saved, card).has_model and saved.read_bytes() != good


def test_training_that_was_under_way_is_taken_up_after_a_restore(tmp_path):
    def manager(folder):
        return ModelManager(
            folder, folder.path / "model", Config(learning={"window_s": 2}), Incidents("pump"), lambda _: []
        )

    (old := StateFolder(tmp_path / "old/pump1")).path.mkdir(parents=True)
    old.identity.write_text('{"format": 1, "name": "pump1"}')
    models = manager(old)
    for samples in pump(80, 1).reshape(40, -1):
        models.learner.learn_from(Window(samples))
    models.finish_learning()
    create_backup(file := tmp_path / "pump1.zip", old)
    restore(file, state := tmp_path / "new/pump1")
    restored = manager(StateFolder(state))
    assert (restored.job, restored.learner) == (models.job, None)
    until(restored.poll)
    assert restored.model.summary.heard_s == 80


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_sudo_does_not_copy_what_the_service_may_not_read(machine, tmp_path):
    (tmp_path / "secret").touch(0o600)
    (machine.path / "link").symlink_to(tmp_path / "secret")
    for path in (machine.path, *machine.path.rglob("*")):
        os.lchown(path, 65_534, 65_534)
    with pytest.raises(EdgeasdError, match="link: the owner"):
        create_backup(tmp_path / "pump1.zip", machine)


def test_a_damaged_backup_is_refused_or_unharmed(saved, machine, tmp_path):
    good = saved.read_bytes()
    restore(saved, machine.path)
    expected = contents(machine.path)
    # The archive's own tables are at its two ends.
    places = st.integers(-6_000, 6_000) | st.integers(0, len(good) - 1)

    @given(places, st.integers(1, 255), st.booleans())
    def check(at, flip, cut):
        data = np.frombuffer(good, np.uint8).copy()
        data[at] ^= flip
        saved.write_bytes(data[:at] if cut else data)
        before = sorted(machine.path.parent.iterdir())
        try:
            restore(saved, machine.path)
        except EdgeasdError as error:
            assert str(saved) in str(error) and sorted(machine.path.parent.iterdir()) == before
        assert contents(machine.path) == expected

    check()


@pytest.mark.parametrize(
    ("files", "fields", "cause"),
    [
        ({"state/../../escaped": "x"}, {}, "list of files"),
        ({"/escaped": "x"}, {}, "list of files"),
        ({"state/machine.json/x": "x"}, {}, "list of files"),
        ({}, {"folder": "../escaped"}, "list of files"),
        ({}, {"name": "a/#"}, "list of files"),
        ({}, {"format": 2}, "newer format"),
        ({"state/machine.json": '{"format": 99, "name": "a"}'}, {}, "newer format"),
        ({"state/model/manifest.json": "{}"}, {}, "model is damaged"),
        ({"config.yaml": "nmae: a"}, {}, "did you mean"),
        ({"state/bomb": "0" * 1_000_000}, {}, "not packed by edgeasd"),
    ],
)
def test_a_forged_backup_changes_nothing(saved, machine, tmp_path, files, fields, cause):
    with zipfile.ZipFile(saved) as original:
        members = {name: original.read(name) for name in original.namelist()} | files
    manifest = json.loads(members["backup.json"]) | fields
    manifest["entries"] |= dict.fromkeys(files, manifest["entries"]["state/machine.json"])
    with zipfile.ZipFile(saved, "w") as forged:
        for name, data in (members | {"backup.json": json.dumps(manifest)}).items():
            forged.writestr(name, data, zipfile.ZIP_DEFLATED if "bomb" in name else zipfile.ZIP_STORED)
    before = contents(tmp_path)
    with pytest.raises(EdgeasdError, match=cause):
        restore(saved, machine.path)
    assert contents(tmp_path) == before


def test_a_restore_that_fails_half_way_is_undone(saved, machine, tmp_path, monkeypatch):
    def rename(source, target, real=Path.rename):
        if ".restore-" in str(source) and source.suffix == ".yaml":
            raise OSError("the disk is gone")
        return real(source, target)

    (tmp_path / "old/pump1.yaml").write_text("name: pump1\n")
    before = contents(tmp_path)
    with pytest.raises(EdgeasdError, match="neither empty nor"):
        restore(saved, tmp_path / "old")
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(OSError, match="gone"):
        restore(saved, machine.path)
    assert contents(tmp_path) == before
