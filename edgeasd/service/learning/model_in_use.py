"""The model in use, and its versions. The model's folder is the truth, and the list follows it."""

import logging
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.model import Model
from edgeasd.model.sounds import ALERT_ID
from edgeasd.service.learning.upgrade import baseline_with_alerts, previous_model
from edgeasd.state.folder import StateFolder
from edgeasd.state.versions import Version, Versions

BY_HAND = "Trained with 'edgeasd train', or copied in."
AT_FIRST = "Found in the model's folder at the first start."

log = logging.getLogger(__name__)


class ModelInUse:
    def __init__(self, state: StateFolder, folder: Path, first_is_due: bool) -> None:
        """Raises if the folder holds a damaged model, which is never overwritten."""
        self.model: Model | None = None
        self.versions = Versions(state)
        self.error: str | None = None
        self.replaced_while_stopped = False
        self._state = state
        self._folder = folder
        self._seen = self._stamp()
        # Files without a manifest are damage, unless the first model was being put in place.
        if store.has_model(folder) or (not first_is_due and folder.is_dir() and any(folder.iterdir())):
            self.model = store.load_model(folder)
            known = self.versions.of_model(store.model_id(folder))
            self.replaced_while_stopped = self.versions.begun and not known
            if previous := previous_model(state):
                self._adopt(previous)
            self._note_found()
        else:
            store.check_destination(folder)
            self.versions.current = None
            with suppress(OSError):
                self.versions.use(None)

    def _adopt(self, previous: Path) -> None:
        with suppress(OSError, EdgeasdError):
            for folder, reason in (
                (previous, "Kept from before the upgrade."),
                (self._folder, "In use at the upgrade."),
            ):
                self.versions.current = self._keep(folder, self._found(folder, reason))
            shutil.rmtree(previous)

    def _stamp(self) -> set[tuple[int, int]] | None:
        """Covers every file, since a copy that is under way may have brought the manifest first."""
        with suppress(OSError):
            if store.has_model(self._folder):
                return {(entry.inode(), entry.stat().st_mtime_ns) for entry in os.scandir(self._folder)}
        return None

    def reload(self) -> bool:
        """Whether another model was put into the folder, and has now taken over."""
        if not (stamp := self._stamp()) or stamp == self._seen:
            return False
        before, self._seen = self.versions.current, stamp
        try:
            self.model = store.load_model(self._folder)
        except EdgeasdError as error:
            self.error = f"The model on disk cannot be used: {error}."
            log.error("%s", self.error)
            return False
        self._note_found()
        return self.versions.current != before

    def _found(self, folder: Path, reason: str) -> Version:
        """The version of a model that the daemon did not make just now."""
        if version := self.versions.of_model(id := store.model_id(folder) or ""):
            return version
        taught = (e.recording for e in baseline_with_alerts(self._state, folder).examples if e.pinned)
        return self.versions.following(id, reason, None, dict.fromkeys(filter(ALERT_ID.fullmatch, taught)))

    def _note_found(self) -> None:
        """It is used even if no copy can be kept."""
        self.error = None
        try:
            version = self._found(self._folder, BY_HAND if self.versions.begun else AT_FIRST)
            if version != self.versions.current or not self.versions.begun:
                self.versions.current = version
                self.versions.use(self._keep(self._folder, version))
        except (OSError, EdgeasdError) as error:
            self.error = f"No copy of the model can be kept, so a rollback cannot return to it: {error}."
            log.error("%s", self.error)

    def _keep(self, folder: Path, version: Version) -> Version:
        if version not in self.versions.kept:
            store.copy_model(folder, self.versions.path(version))
            self.versions.add(version)
        return version

    def install(
        self, candidate: Path, reason: str, origin: str | None, normal: Collection[str], kind: str = ""
    ) -> None:
        """Put a new model in use. It can be repeated after a crash at any point."""
        if self.versions.current:  # a full disk may have kept it from being copied when it took over
            self._keep(self._folder, self.versions.current)
        id = store.model_id(candidate) or ""
        version = self.versions.of_model(id) or self.versions.following(id, reason, origin, normal, kind)
        self.switch(self._keep(candidate, version))

    def switch(self, version: Version) -> None:
        """Put a kept version in use. If that raises, the present model stays."""
        model = store.load_model(self.versions.path(version))
        store.copy_model(self.versions.path(version), self._folder)
        self.model, self._seen, self.error = model, self._stamp(), None
        with suppress(OSError):  # the next start finds the version by its model
            self.versions.use(version)
