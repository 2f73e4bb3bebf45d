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
from edgeasd.state.control import Control
from edgeasd.state.folder import SYSTEM_ROOT, StateFolder
from edgeasd.training.storage import load_baseline


def create_backup(file: Path, folder: StateFolder, config_file: Path | None = None) -> BackupManifest:
    """Write `file`, or leave it as it was. By default the config is the one that the daemon last used."""
    name, folder = folder.name(), StateFolder(folder.path.resolve())
    if folder.path in file.resolve().parents:
        raise EdgeasdError(f"{file}: a backup cannot be inside the state folder that it holds")
    if file.exists() and not _is_replaceable(file, name):
        raise EdgeasdError(f"{file}: exists, and is not a backup of {name}; remove it or choose another name")
    roots = _roots(folder, config_file)
    model = roots[f"{STATE}/model"]
    if has_model(model):
        load_baseline(model)  # a damaged model must not replace a good backup
    with suppress(EdgeasdError):  # a stopped daemon holds nothing back
        Control(folder).query("save")
    if not file.absolute().parent.is_dir():
        raise EdgeasdError(f"{file.parent}: no such folder")
    with TemporaryDirectory(dir=file.absolute().parent, prefix=".backup-") as scratch:
        left_out = {folder.training, folder.path / "model", model}
        entries, copies = snapshot(roots, left_out, folder.path.stat().st_uid, Path(scratch))
        instance = folder.path.name if is_name(folder.path.name) else name
        manifest = BackupManifest(name=name, folder=instance, time_s=time.time(), entries=entries)
        archive.write(whole := Path(scratch, "whole"), manifest, copies)
        whole.replace(file)
    return manifest


def _is_replaceable(file: Path, name: str) -> bool:
    with suppress(EdgeasdError):
        return file.is_file() and (not file.stat().st_size or archive.read_manifest(file).name == name)
    return False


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
    roots |= {f"{FILES}/{setting}": path for setting, path in named_files(config).items()}
    return roots | ({CONFIG: config_file} if config_file else {})
