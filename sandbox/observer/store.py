"""An observer's folder and its database, which the server, the worker and the holder's commands share."""

import fcntl
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sandbox.errors import HostError, InputError
from sandbox.evidence.output_folders import check_outside_runs, make_folders, make_private

VERSION = 1
_DATABASE = "observer.sqlite"
_SCHEMA = """
CREATE TABLE agents (operator TEXT, name TEXT, issued TEXT NOT NULL, revoked TEXT, PRIMARY KEY (operator, name));
CREATE TABLE tokens (
    id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, operator TEXT NOT NULL, agent TEXT NOT NULL,
    issued TEXT NOT NULL, revoked TEXT
);
CREATE TABLE images (
    operator TEXT, id TEXT, tag TEXT NOT NULL, used TEXT NOT NULL, PRIMARY KEY (operator, id)
);
CREATE TABLE suites (
    name TEXT, split TEXT, version INTEGER, folder TEXT NOT NULL, installed TEXT NOT NULL, summary TEXT NOT NULL,
    PRIMARY KEY (name, split, version)
);
CREATE TABLE keys (fingerprint TEXT PRIMARY KEY, since TEXT NOT NULL, until TEXT);
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, plan TEXT NOT NULL, kind TEXT NOT NULL, operator TEXT NOT NULL, agent TEXT NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX entries_by_plan ON entries (plan);
CREATE INDEX entries_by_agent ON entries (operator, agent, kind);
CREATE TABLE nodes (level INTEGER, position INTEGER, digest BLOB NOT NULL, PRIMARY KEY (level, position)) WITHOUT ROWID;
CREATE TABLE submissions (
    id TEXT PRIMARY KEY, operator TEXT NOT NULL, agent TEXT NOT NULL, token TEXT NOT NULL,
    suite TEXT NOT NULL, folder TEXT NOT NULL, image TEXT NOT NULL, image_name TEXT NOT NULL,
    filed TEXT NOT NULL, state TEXT NOT NULL, problem TEXT
);
CREATE INDEX submissions_by_state ON submissions (state);
"""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def checked_name(kind: str, name: str) -> str:
    """Refuses all but plain names. They reach logs, terminals and trust files, where no two may look alike."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", name):
        raise InputError(
            f"'{name}' can't name {kind}. Use up to 64 small letters, digits, dots, dashes and underscores"
        )
    return name


class Store:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path = path.absolute()
        self.keys, self.suites = path / "keys", path / "suites"
        self.runs, self.uploads = path / "runs", path / "uploads"
        if not (path / _DATABASE).exists():
            if not create:
                raise InputError(f"{path} holds no observer. Give its folder with --data")
            self._make_folders()
        with self.writing() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                for statement in f"{_SCHEMA} PRAGMA user_version = {VERSION}".split(";\n"):
                    database.execute(statement)
        if version > VERSION:
            raise InputError(f"{path} has version {version} of the store. Upgrade mythos-sandbox")

    def _make_folders(self) -> None:
        folders = self.keys, self.suites, self.runs, self.uploads
        check_outside_runs(self.path)
        make_folders(self.path.parent)
        self.path.mkdir(0o700, exist_ok=True)
        others = [each for each in self.path.iterdir() if each not in folders or any(each.iterdir())]
        if others and not (self.path / _DATABASE).exists():  # Another first command may have been quicker.
            raise InputError(f"{self.path} holds other files. Give --data a new or empty folder")
        make_private(self.path)
        for folder in folders:
            folder.mkdir(exist_ok=True)
        with closing(sqlite3.connect(self.path / _DATABASE, timeout=60)) as database:
            database.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path / _DATABASE, timeout=60, autocommit=True)) as database:
                # A log entry that a checkpoint covers must outlast a power cut.
                database.execute("PRAGMA synchronous = FULL")
                database.execute(f"BEGIN {kind}")
                yield database
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise HostError(f"{self.path / _DATABASE} can't be used: {error}") from error

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction("DEFERRED")

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction that has the database to itself. If the block raises, nothing has changed."""
        return self._transaction("IMMEDIATE")

    def lock(self, role: str, *, wait: bool) -> None:
        """Takes the lock of the server or the worker, and holds it until this process ends, however it ends."""
        try:
            lock = os.open(self.path / f"{role}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise InputError(f"an observer is already running in {self.path}") from None
