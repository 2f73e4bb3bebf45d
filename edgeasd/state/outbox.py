"""Alerts that have yet to be delivered, in a queue for each output, and what else must outlive a restart.

Memory holds the truth and SQLite a copy, so a full or read-only disk delays nothing: the copy
catches up when it can be written again.
"""

import logging
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.wording import counted

FORMAT = 1
BROKER = ""
"""The key of the broker's queue. Every other key is a notification target's."""
MAX_ALERTS = 20_000
RESERVE_BYTES = 256 * 1024
LOSS_SHOWN_S = 86_400
# The file and its journal are grown at once and never shrink, so a disk that fills later still has
# room for a few hundred alerts.
_CREATE = f"""
    BEGIN;
    CREATE TABLE outbox (number INTEGER PRIMARY KEY, topic TEXT, payload BLOB);
    CREATE TABLE memo AS SELECT '' AS text;
    PRAGMA user_version = {FORMAT};
    COMMIT;
    CREATE TABLE reserve AS SELECT zeroblob({RESERVE_BYTES}) AS space;
    UPDATE reserve SET space = randomblob({RESERVE_BYTES});
    DROP TABLE reserve;
"""
# A table of their own leaves the format as it was: a release without notifications passes it over.
_NOTIFICATIONS = (
    "CREATE TABLE IF NOT EXISTS notifications (number INTEGER PRIMARY KEY, target TEXT, payload BLOB)"
)
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """The output that empties a queue."""

    address: str
    """What its rows are labelled with: the topic, or the key of a notification target."""
    encode: Callable[[AlertEvent], bytes | None]
    """What to queue for an alert, if anything."""
    wake: Callable[[], None]
    """Must neither block nor raise."""


class Outbox:
    """Queues that any thread may fill or empty. Without a path they are in memory alone."""

    def __init__(self, path: Path | None = None) -> None:
        self.memo = ""
        """Text saved in the same transaction as the alerts: the two never disagree."""
        self.error: str | None = None
        """Why the copy on disk is behind."""
        self.dropped = 0
        """Entries that were damaged, or were pushed out of a full queue."""
        self._path = path
        self._lock = threading.RLock()
        self._queues: dict[str, OrderedDict[int, bytes]] = {}
        self._readers: dict[str, Reader] = {}
        self._changed: set[tuple[str, int]] = set()
        self._losses: dict[str, float] = {}
        self._last = 0
        if path:
            self._load(path)

    def _load(self, path: Path) -> None:
        journal = path.with_name(f"{path.name}-journal")
        try:
            if path.exists() and path.stat().st_size:
                with closing(sqlite3.connect(path)) as db:
                    (version,) = db.execute("PRAGMA user_version").fetchone()
                    if version > FORMAT:
                        raise EdgeasdError(f"{path}: has the newer format {version}; upgrade edgeasd")
                    if version:
                        self._read(db)
            elif journal.exists() and journal.stat().st_size > RESERVE_BYTES:
                self._lose(f"{path} was deleted or emptied, so any alerts that waited in it are lost.")
        except (sqlite3.Error, OSError) as error:
            self._lose(f"{path} could not be read ({error}), so alerts that waited in it may be missing.")
            # One that is only out of reach, by permissions or a read-only disk, is left for the next start.
            if not self._set_aside(path, error):
                self._path, self.error = None, str(error)

    def _read(self, db: sqlite3.Connection) -> None:
        """What a payload holds is for its reader to judge. Rows before a damaged page are kept."""
        db.text_factory = bytes
        for (memo,) in db.execute("SELECT CAST(text AS BLOB) FROM memo WHERE text NOT NULL"):
            self.memo = memo.decode(errors="replace")
        tables = [("outbox", "''")]
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'notifications'").fetchone():
            tables.append(("notifications", "coalesce(CAST(target AS BLOB), '?')"))
        for table, column in tables:
            rows = db.execute(f"SELECT number, {column}, CAST(payload AS BLOB) FROM {table} ORDER BY number")
            for number, key, payload in rows:
                self._queue(key.decode(errors="replace"))[number] = payload or b""
                self._last = max(self._last, number)

    @staticmethod
    def _set_aside(path: Path, error: Exception) -> bool:
        with suppress(OSError):
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                path.replace(path.with_suffix(".damaged"))
                return True
        return False

    def _lose(self, sentence: str) -> None:
        if sentence not in self._losses:
            log.error("%s", sentence)
        self._losses[sentence] = time.monotonic()

    def problems(self) -> list[str]:
        """A loss is reported for a day."""
        since_s = time.monotonic() - LOSS_SHOWN_S
        found = [sentence for sentence, at_s in self._losses.copy().items() if at_s > since_s]
        return found + [f"Waiting alerts would not survive a restart: {self.error}."] * bool(self.error)

    def _queue(self, key: str) -> OrderedDict[int, bytes]:
        return self._queues.setdefault(key, OrderedDict())

    def __len__(self) -> int:
        return self.waiting(BROKER)

    def waiting(self, key: str) -> int:
        return len(self._queues.get(key, ()))

    def targets(self) -> list[str]:
        """The keys of the notification targets that have something waiting."""
        return [key for key, queue in self._queues.copy().items() if queue and key != BROKER]

    def open(self, key: str, reader: Reader) -> None:
        """From now on, `post` fills this queue."""
        self._readers[key] = reader

    def post(self, alerts: Sequence[AlertEvent], memo: str | None = None) -> None:
        """Queue the alerts for every open reader, in one transaction with the memo."""
        entries = []
        for alert, (key, reader) in product(alerts, self._readers.items()):
            try:
                if payload := reader.encode(alert):
                    entries.append((key, payload))
            except Exception as error:  # one output's fault must not cost the others their alert
                self._lose(f"An alert could not be queued for {reader.address}: {type(error).__name__}.")
        self.put(entries, memo)

    def put(self, entries: Sequence[tuple[str, bytes]], memo: str | None = None) -> None:
        """Queue each payload under its key."""
        with self._lock:
            for key, payload in entries:
                self._append(key, payload)
            self.memo = self.memo if memo is None else memo
            self.save()
        for key in self._readers.keys() & dict(entries):
            self._readers[key].wake()

    def _append(self, key: str, payload: bytes) -> None:
        queue = self._queue(key)
        self._last += 1
        queue[self._last] = payload
        self._changed.add((key, self._last))
        if len(queue) > MAX_ALERTS:
            self._changed.add((key, queue.popitem(last=False)[0]))
            self.dropped += 1
            self._lose(f"More than {MAX_ALERTS:,} alerts were waiting, so the oldest were dropped.")

    def first(self, key: str = BROKER, after: int = 0) -> tuple[int, bytes] | None:
        """The oldest entry, with its number, of those whose number is over `after`."""
        with self._lock:
            queue = self._queue(key)
            if not queue or next(reversed(queue)) <= after:
                return None
            return next(entry for entry in queue.items() if entry[0] > after)

    def remove(self, number: int, key: str = BROKER, damaged: bool = False) -> None:
        with self._lock:
            if self._queue(key).pop(number, None) is not None:
                self._changed.add((key, number))
                if damaged:
                    self.dropped += 1
                    self._lose("A waiting alert was damaged on the disk, and could not be sent.")
                self.save()

    def hand_over(self, key: str, heir: str | None) -> None:
        """Move all that waits under one key to another, or else drop it."""
        with self._lock:
            queue = self._queues.pop(key)
            self._changed |= {(key, number) for number in queue}
            if heir is None:
                log.warning(
                    "%s waited for a target that is no longer set", counted(len(queue), "notification")
                )
            self.put([(heir, payload) for payload in queue.values()] if heir else [])

    def save(self) -> None:
        """Bring the copy on disk up to date."""
        with self._lock:
            if self._path is None:
                self._changed.clear()
                return
            try:
                with closing(sqlite3.connect(self._path, timeout=1, isolation_level=None)) as db:
                    self._write(db)
            except sqlite3.Error as error:
                if self.error is None:
                    log.error("%s cannot be written (%s); alerts are kept in memory", self._path, error)
                self.error = str(error)
                self._set_aside(self._path, error)
            else:
                self.error = None
                self._changed.clear()

    def _write(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA journal_mode = PERSIST")
        db.execute("PRAGMA synchronous = FULL")
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            self._changed = {(key, number) for key, queue in self._queues.items() for number in queue}
            db.executescript(_CREATE)
        db.execute("BEGIN IMMEDIATE")
        for key, number in sorted(self._changed):
            table = "outbox" if key == BROKER else "notifications"
            if key != BROKER:
                db.execute(_NOTIFICATIONS)
            if (payload := self._queue(key).get(number)) is None:
                db.execute(f"DELETE FROM {table} WHERE number = ?", (number,))
            else:
                address = self._readers[key].address if key in self._readers else key
                db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (number, address, payload))
        db.execute("REPLACE INTO memo (rowid, text) VALUES (1, ?)", (self.memo,))
        db.execute("COMMIT")
