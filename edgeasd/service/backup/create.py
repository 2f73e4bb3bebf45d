"""Making a backup."""

import json
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeasd.errors import EdgeasdError
from edgeasd.model.store import has_model
from edgeasd.outputs.mqtt.topics import is_name
from edgeasd.service.backup import archive
from edgeasd.service.backup.archive import CONFIG, FILES, STATE, BackupManifest
from edgeasd.service.backup.settings import CONFIG_ROOT, named_files
from edgeasd.service.backup.snapshot import snapshot
from edgeasd.service.config import load_config
from edgeasd.service.learning.days import ANCHOR
from edgeasd.service.learning.jobs import EXAMPLES, JOB
from edgeasd.state.control import Control
from edgeasd.state.folder import SYSTEM_ROOT, StateFolder
from edgeasd.training.storage import load_baseline
from edgeasd.wording import moment


def create_backup(file: Path, folder: StateFolder, config_file: Path | None = None) -> BackupManifest:
    """Write `file`, or leave it as it was. By default the config is the one that the daemon last used."""
    name, folder = folder.name(), StateFolder(folder.path.resolve())
    if folder.path in file.resolve().parents:
        raise EdgeasdError(f"{file}: a backup cannot be inside the state folder that it holds")
    earlier = _earlier_backup(file, name)
    roots = _roots(folder, config_file)
    model = roots[f"{STATE}/model"]
    if has_model(model):
        load_baseline(model)  # a damaged model must not replace a good backup
    with suppress(EdgeasdError):  # a stopped daemon holds nothing back
        Control(folder).query("save")
    if not file.absolute().parent.is_dir():
        raise EdgeasdError(f"{file.parent}: no such folder")
    with TemporaryDirectory(dir=file.absolute().parent, prefix=".backup-") as scratch:
        left_out = {folder.training, folder.growing / ANCHOR, folder.path / "model", model}
        entries, copies = snapshot(roots, left_out, folder.path.stat().st_uid, Path(scratch))
        instance = folder.path.name if is_name(folder.path.name) else name
        manifest = BackupManifest(name=name, folder=instance, time_s=time.time(), entries=entries)
        if earlier and (loss := _loss(earlier, manifest)):
            raise EdgeasdError(
                f"{file}: is kept as it was at {moment(earlier.time_s)}, because {loss}; "
                "restore it, remove it or choose another name"
            )
        archive.write(whole := Path(scratch, "whole"), manifest, copies)
        whole.replace(file)
    return manifest


def _earlier_backup(file: Path, name: str) -> BackupManifest | None:
    """Raises if the file holds anything but a backup of this machine."""
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return None
    with suppress(EdgeasdError):
        if file.is_file() and (manifest := archive.read_manifest(file)).name == name:
            return manifest
    raise EdgeasdError(f"{file}: exists, and is not a backup of {name}; remove it or choose another name")


def _loss(earlier: BackupManifest, later: BackupManifest) -> str | None:
    """What would be lost if the later backup replaced the earlier one, as a nightly job's on a new card."""
    if not earlier.has_model:
        return None
    if not later.has_model:
        return "it holds a model and this machine has none"
    # A restore keeps the files' times, so a machine that was restored still has files from before.
    files = (entry for name, entry in later.entries.items() if name.startswith(STATE) and not entry.is_folder)
    if min(entry.modified_s for entry in files) > earlier.time_s:
        return "this machine has started afresh since then, without that model and history"
    return None


def _roots(folder: StateFolder, config_file: Path | None) -> dict[str, Path]:
    """Where the machine's parts are, by their names in the backup. The model may be anywhere."""
    # Release 0.1.0 did not record these two paths.
    used = {"config": CONFIG_ROOT / f"{folder.path.name}.yaml"} if folder.path.parent == SYSTEM_ROOT else {}
    with suppress(ValueError, AttributeError, TypeError):
        identity = json.loads(folder.identity.read_bytes())
        used |= {key: Path(identity[key]) for key in ("config", "model") if identity.get(key)}
    used = {key: path for key, path in used.items() if path.exists()}
    config = load_config(config_file := config_file or used.get("config"))
    roots = {STATE: folder.path, f"{STATE}/model": used.get("model") or config.model or folder.path / "model"}
    # With its job but not its half-made model, a restored daemon starts that training again.
    roots |= {f"{STATE}/{folder.training.name}/{name}": folder.training / name for name in (JOB, EXAMPLES)}
    roots |= {f"{FILES}/{setting}": path for setting, path in named_files(config).items()}
    return roots | ({CONFIG: config_file} if config_file else {})
