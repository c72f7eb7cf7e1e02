"""The observer's append-only log. Entries and the Merkle tree over them change in one transaction."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from securesystemslib.signer import Signer

from sandbox.evidence.attesting import attest
from sandbox.observer.store import Store
from sandbox.verifier import merkle, transparency_log
from sandbox.verifier.transparency_log import (
    AttemptAborted,
    AttemptEnded,
    AttemptStarted,
    Attestation,
    Entry,
    Later,
    RunConcluded,
)


def append(database: sqlite3.Connection, entry: Entry, operator: str, agent: str) -> None:
    size, content = _size(database), transparency_log.encode(entry)
    row = size, entry.plan, entry.__struct_config__.tag, operator, agent, content
    database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
    merkle.append(_Nodes(database), size, content)


def next_serial(database: sqlite3.Connection, operator: str, agent: str) -> int:
    """The number of this agent's next plan, from 1. A reader sees from it how many runs there were before."""
    query = "SELECT count(*) FROM entries WHERE operator = ? AND agent = ? AND kind = 'plan_filed'"
    return int(database.execute(query, (operator, agent)).fetchone()[0]) + 1


def abort_unfinished(database: sqlite3.Connection) -> None:
    """Logs every attempt and run that began and did not end as aborted. Call it only while nothing runs."""
    unfinished = """SELECT plan, operator, agent FROM entries WHERE kind = 'plan_filed'
        AND plan NOT IN (SELECT plan FROM entries WHERE kind = 'run_concluded')"""
    for plan, operator, agent in database.execute(unfinished).fetchall():
        rows = database.execute("SELECT content FROM entries WHERE plan = ?", (plan,))
        logged = [transparency_log.decode(content) for (content,) in rows]
        began = {entry.trial for entry in logged if isinstance(entry, AttemptStarted)}
        ended = {entry.trial for entry in logged if isinstance(entry, AttemptEnded | AttemptAborted)}
        for trial in sorted(began - ended):
            append(database, AttemptAborted(plan=plan, trial=trial), operator, agent)
        append(database, RunConcluded(plan=plan, outcome="aborted"), operator, agent)


@dataclass(frozen=True)
class TransparencyLog:
    """The log as readers get it: signed, under the observer's name."""

    store: Store
    name: str
    signer: Signer

    def attestation(self, plan: str) -> Attestation | None:
        later = self.later(plan, 0)
        return later.attestation if later else None

    def later(self, plan: str, old_size: int) -> Later | None:
        """What the log holds now about a plan and its agent, with a proof that it grew from `old_size`.

        None if it lacks the plan. A log that is shorter than it once was gives no proof, and its checkpoint shows
        the loss.
        """
        about = """SELECT position, content FROM entries WHERE plan = ? UNION SELECT position, content FROM entries
            WHERE operator = ? AND agent = ? AND kind IN ('plan_filed', 'run_concluded')"""
        with self.store.reading() as database:
            whose = database.execute("SELECT operator, agent FROM entries WHERE plan = ?", (plan,)).fetchone()
            if whose is None:
                return None
            nodes, size = _Nodes(database), _size(database)
            rows = database.execute(about, (plan, *whose)).fetchall()
            attestation = attest(
                nodes, size, rows, observer=self.name, operator=whose[0], agent=whose[1], signer=self.signer
            )
            return Later(
                attestation, merkle.consistency_proof(nodes, old_size, size) if old_size <= size else ()
            )


class _Nodes:
    """The Merkle tree's nodes, in the table `nodes`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.get: Callable[[int, int], bytes] = cache(self._get)

    def _get(self, level: int, index: int) -> bytes:
        query = "SELECT digest FROM nodes WHERE level = ? AND position = ?"
        return bytes(self._database.execute(query, (level, index)).fetchone()[0])

    def put(self, level: int, index: int, digest: bytes) -> None:
        self._database.execute("INSERT INTO nodes VALUES (?, ?, ?)", (level, index, digest))


def _size(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT coalesce(max(position) + 1, 0) FROM entries").fetchone()[0])
