"""The queue of submissions, and what an operator can read of its own.

Nobody can withdraw a submission, since an operator would withdraw those that go badly.
"""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from http import HTTPStatus
from pathlib import Path

import msgspec

from sandbox.archives.tar import chunks, packed
from sandbox.evidence.writer import new_run_id
from sandbox.observer import settings
from sandbox.observer.accounts import OperatorToken
from sandbox.observer.store import Store, now
from sandbox.observer.suites import InstalledSuite
from sandbox.submission.protocol import Refusal, State, Status, Step
from sandbox.verifier import layout
from sandbox.verifier.folder import Folder

_MOST_STEP_BYTES = 2**20


@dataclass(frozen=True)
class StoredSubmission:
    """A row of the table `submissions`."""

    id: str
    operator: str
    agent: str
    token: str
    suite: str
    """Its title, such as `demo`, or `support/holdout/v1` for a lane."""
    folder: str
    """That of the suite's snapshot."""
    image: str
    """The observer's own tag for it."""
    image_name: str
    filed: str
    state: State
    problem: str | None

    @property
    def is_holdout(self) -> bool:
        return "/holdout/" in self.suite


def check_room(store: Store, operator: str, most: int) -> None:
    """Refuses if the operator has `most` unfinished submissions, or the whole queue is full."""
    with store.reading() as database:
        query = "SELECT count(*), coalesce(sum(operator = ?), 0) FROM submissions WHERE state IN ('queued', 'running')"
        everyones, own = database.execute(query, (operator,)).fetchone()
    if own >= most or everyones >= settings.QUEUE:
        whose = f"you have {own} unfinished" if own >= most else f"it holds {everyones}"
        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"the queue is full: {whose}. Wait for a run to end")


def add(store: Store, token: OperatorToken, suite: InstalledSuite, tag: str, image_name: str) -> str:
    """Queues a submission, and returns its id."""
    new = StoredSubmission(
        id=new_run_id(),
        operator=token.operator,
        agent=token.agent,
        token=token.id,
        suite=suite.title,
        folder=suite.folder,
        image=tag,
        image_name=image_name,
        filed=now(),
        state="queued",
        problem=None,
    )
    with store.writing() as database:
        database.execute(
            f"INSERT INTO submissions VALUES ({', '.join('?' * len(astuple(new)))})", astuple(new)
        )
    return new.id


def listed(store: Store) -> list[StoredSubmission]:
    with store.reading() as database:
        return [
            StoredSubmission(*row) for row in database.execute("SELECT * FROM submissions ORDER BY filed")
        ]


def take_next(store: Store) -> StoredSubmission | None:
    """Marks the oldest queued submission as running, and returns it. Those of a revoked token are refused."""
    with store.writing() as database:
        database.execute(
            "UPDATE submissions SET state = 'refused', problem = 'its token was revoked' "
            "WHERE state = 'queued' AND token IN (SELECT id FROM tokens WHERE revoked NOT NULL)"
        )
        oldest = "SELECT id FROM submissions WHERE state = 'queued' ORDER BY filed LIMIT 1"
        rows = database.execute(
            f"UPDATE submissions SET state = 'running' WHERE id = ({oldest}) RETURNING *"
        ).fetchall()
    return StoredSubmission(*rows[0]) if rows else None


def abort_running(database: sqlite3.Connection) -> None:
    """Marks as aborted what an earlier worker process left running."""
    problem = "the observer stopped during this run"
    database.execute(
        "UPDATE submissions SET state = 'aborted', problem = ? WHERE state = 'running'", [problem]
    )


def end(store: Store, submission: str, state: State, problem: str | None = None) -> None:
    with store.writing() as database:
        database.execute(
            "UPDATE submissions SET state = ?, problem = ? WHERE id = ?", (state, problem, submission)
        )


def find_own(store: Store, operator: str, submission: str) -> StoredSubmission:
    """One of the operator's submissions. Another operator's is refused like one that does not exist."""
    with store.reading() as database:
        query = "SELECT * FROM submissions WHERE id = ? AND operator = ?"
        row = (
            re.fullmatch(r"[0-9a-f-]{1,40}", submission)
            and database.execute(query, (submission, operator)).fetchone()
        )
    if not row:
        raise Refusal(HTTPStatus.NOT_FOUND, "you have no such submission")
    return StoredSubmission(*row)


def steps_file(store: Store, submission: str) -> Path:
    return store.runs / f"{submission}.steps"


def status(store: Store, submission: StoredSubmission, after: int) -> Status:
    """The submission's state, and its steps from the byte `after` of its steps file."""
    lines = []
    if (path := steps_file(store, submission.id)).exists():
        with path.open("rb") as steps:
            steps.seek(max(after - 1, 0))
            if after and steps.read(1) != b"\n":
                raise Refusal(HTTPStatus.BAD_REQUEST, "`after` is none that this observer gave")
            lines = [line for line in steps.readlines(_MOST_STEP_BYTES) if line.endswith(b"\n")]
    steps_so_far = [msgspec.json.decode(line, type=Step) for line in lines]
    return Status(submission.state, submission.problem, steps_so_far, after + sum(map(len, lines)))


def archive(store: Store, submission: StoredSubmission) -> Iterator[bytes]:
    """The sealed run as a tar archive. A holdout's encrypted evidence is left out."""
    if submission.state != "sealed":
        raise Refusal(HTTPStatus.CONFLICT, f"this submission is {submission.state}, and has no sealed run")
    folder = Folder(store.runs / submission.id)
    names = sorted(folder.names - {layout.ENCRYPTED})
    return packed((name, (folder.path / name).stat().st_size, chunks(folder.open(name))) for name in names)
