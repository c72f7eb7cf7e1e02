"""The queue of submissions. Nobody can withdraw one, since an operator would withdraw those that go badly."""

import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from http import HTTPStatus
from pathlib import Path

import msgspec

from sandbox.evidence import layout
from sandbox.evidence.folder import Folder
from sandbox.evidence.writing import new_run_id
from sandbox.observer import limits
from sandbox.observer.operators import Token
from sandbox.observer.protocol import State, Status, Step
from sandbox.observer.refusal import Refusal
from sandbox.observer.store import Store, now
from sandbox.observer.suites import Installed
from sandbox.observer.tars import chunks, packed

_MOST_STEP_BYTES = 2**20


@dataclass(frozen=True)
class Queued:
    id: str
    operator: str
    agent: str
    token: str
    suite: str
    folder: str
    image: str
    image_name: str
    filed: str
    state: State
    problem: str | None


def check_room(store: Store, operator: str, most: int) -> None:
    with store.reading() as database:
        query = "SELECT count(*), coalesce(sum(operator = ?), 0) FROM submissions WHERE state IN ('queued', 'running')"
        everyones, own = database.execute(query, (operator,)).fetchone()
    if own >= most or everyones >= limits.QUEUE:
        whose = f"you have {own} unfinished" if own >= most else f"it holds {everyones}"
        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"the queue is full: {whose}. Wait for a run to end")


def file(store: Store, token: Token, suite: Installed, tag: str, image_name: str) -> str:
    new = Queued(
        new_run_id(),
        token.operator,
        token.agent,
        token.id,
        suite.title,
        suite.folder,
        tag,
        image_name,
        now(),
        "queued",
        None,
    )
    with store.writing() as database:
        database.execute(
            f"INSERT INTO submissions VALUES ({', '.join('?' * len(astuple(new)))})", astuple(new)
        )
    return new.id


def every(store: Store) -> list[Queued]:
    with store.reading() as database:
        return [Queued(*row) for row in database.execute("SELECT * FROM submissions ORDER BY filed")]


def take_next(store: Store) -> Queued | None:
    """What a revoked token left waiting does not run."""
    with store.writing() as database:
        database.execute(
            "UPDATE submissions SET state = 'refused', problem = 'its token was revoked' "
            "WHERE state = 'queued' AND token IN (SELECT id FROM tokens WHERE revoked NOT NULL)"
        )
        oldest = "SELECT id FROM submissions WHERE state = 'queued' ORDER BY filed LIMIT 1"
        rows = database.execute(
            f"UPDATE submissions SET state = 'running' WHERE id = ({oldest}) RETURNING *"
        ).fetchall()
    return Queued(*rows[0]) if rows else None


def end(store: Store, submission: str, state: State, problem: str | None = None) -> None:
    with store.writing() as database:
        database.execute(
            "UPDATE submissions SET state = ?, problem = ? WHERE id = ?", (state, problem, submission)
        )


def own(store: Store, operator: str, submission: str) -> Queued:
    """Another operator's is answered like one that does not exist."""
    with store.reading() as database:
        query = "SELECT * FROM submissions WHERE id = ? AND operator = ?"
        row = (
            re.fullmatch(r"[0-9a-f-]{1,40}", submission)
            and database.execute(query, (submission, operator)).fetchone()
        )
    if not row:
        raise Refusal(HTTPStatus.NOT_FOUND, "you have no such submission")
    return Queued(*row)


def steps_file(store: Store, submission: str) -> Path:
    return store.runs / f"{submission}.steps"


def status(store: Store, submission: Queued, after: int) -> Status:
    lines = []
    if (path := steps_file(store, submission.id)).exists():
        with path.open("rb") as steps:
            steps.seek(max(after - 1, 0))
            if after and steps.read(1) != b"\n":
                raise Refusal(HTTPStatus.BAD_REQUEST, "`after` is none that this observer gave")
            lines = [line for line in steps.readlines(_MOST_STEP_BYTES) if line.endswith(b"\n")]
    told = [msgspec.json.decode(line, type=Step) for line in lines]
    return Status(submission.state, submission.problem, told, after + sum(map(len, lines)))


def archive(store: Store, submission: Queued) -> Iterator[bytes]:
    """A holdout's encrypted evidence stays here."""
    if submission.state != "sealed":
        raise Refusal(HTTPStatus.CONFLICT, f"this submission is {submission.state}, and has no sealed run")
    folder = Folder(store.runs / submission.id)
    names = sorted(folder.names - {layout.ENCRYPTED})
    return packed((name, (folder.path / name).stat().st_size, chunks(folder.open(name))) for name in names)
