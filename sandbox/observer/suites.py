"""The suites that a holder has installed. Each is a snapshot, which later edits of its files do not change."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from sandbox.config.assessments import Suite
from sandbox.config.envelope import Envelope, PlannedLane
from sandbox.config.fields import Dimension, Record
from sandbox.config.load import ScenarioFile, Source
from sandbox.config.paths import path_as_text
from sandbox.config.plan import Case
from sandbox.config.yaml import Tree
from sandbox.container.scratch import memory_folder
from sandbox.errors import InputError
from sandbox.holdouts import age
from sandbox.holdouts.cases import shuffled
from sandbox.messages import counted
from sandbox.observer.store import Store, checked_name, now
from sandbox.runner.workspaces import check_files_beside, stage_workspace
from sandbox.submission.protocol import Refusal

_PLAIN, _ENCRYPTED, _KEY = "suite.json", "suite.age", "key-file"


class _Snapshot(Record):
    format: Literal[1]
    cases: tuple[tuple[str, Case], ...]
    """Each with its file's name."""
    thresholds: dict[Dimension, float]
    envelope: Envelope | None = None
    lane: PlannedLane | None = None
    recipients: tuple[str, ...] = ()


@dataclass(frozen=True)
class InstalledSuite:
    """A row of the table `suites`. A lane has one for each split and version."""

    name: str
    split: str
    version: int
    folder: str
    installed: str
    summary: str

    @property
    def title(self) -> str:
        return f"{self.name}/{self.split}/v{self.version}" if self.split else self.name


def snapshot(store: Store, name: str, suite: Suite, trials: int | None, key: Path | None) -> InstalledSuite:
    """Stores the suite as it is now, a holdout encrypted. No operator can name it before `publish`."""
    checked_name("a suite", name)
    folder, counts = store.suites / secrets.token_hex(8), suite.counts(trials)
    folder.mkdir()
    if suite.encrypted and key:
        with memory_folder() as memory, (folder / _ENCRYPTED).open("xb") as file:
            _write(suite, counts, memory / "suite")
            age.encrypt(memory / "suite", suite.recipients, file)
        (folder / _KEY).symlink_to(key.absolute())
    else:
        _write(suite, counts, folder / "suite")
    split, version = (suite.lane.split, int(suite.lane.version[1:])) if suite.lane else ("", 0)
    summary = f"{counted(len(counts), 'scenario')}, {counted(sum(counts), 'trial')}"
    return InstalledSuite(name, split, version, folder.name, now(), summary)


def publish(store: Store, name: str, snapshots: list[InstalledSuite]) -> None:
    """Makes these the only snapshots of that name. With none, it removes the suite.

    A replaced snapshot stays while a submission needs it, and goes with the next call after that.
    """
    with store.writing() as database:
        replaced = database.execute("DELETE FROM suites WHERE name = ? RETURNING folder", (name,)).fetchall()
        if not (replaced or snapshots):
            raise InputError(f"no suite is named '{name}'. See: mythos-sandbox serve suite list")
        database.executemany("INSERT INTO suites VALUES (?, ?, ?, ?, ?, ?)", map(astuple, snapshots))
        used = database.execute("SELECT DISTINCT folder FROM submissions").fetchall()
        needed = database.execute(
            "SELECT folder FROM suites UNION SELECT folder FROM submissions WHERE state IN ('queued', 'running')"
        ).fetchall()
    for (folder,) in {*replaced, *used} - set(needed):
        with suppress(FileNotFoundError):
            shutil.rmtree(store.suites / folder)


def installed(store: Store) -> list[InstalledSuite]:
    with store.reading() as database:
        return [
            InstalledSuite(*row)
            for row in database.execute("SELECT * FROM suites ORDER BY name, split, version")
        ]


def find(store: Store, name: str, split: str, version: int | None) -> InstalledSuite:
    """The suite that a submission names: the newest version, unless it names one."""
    every = installed(store)
    if found := [
        each for each in every if (each.name, each.split) == (name, split) and version in (None, each.version)
    ]:
        return found[-1]
    titles = ", ".join(each.title for each in every) or "none"
    raise Refusal(
        HTTPStatus.NOT_FOUND,
        f"this observer has no such suite. It has: {titles}. Name a lane with `eval`, and any other with `run`",
    )


@contextmanager
def open_snapshot(store: Store, folder_name: str) -> Iterator[Suite]:
    """Gives an installed suite. A holdout is decrypted into memory, and is readable until the block ends."""
    folder = store.suites / folder_name
    if not (folder / _ENCRYPTED).exists():
        yield _read(folder / "suite")
        return
    with memory_folder() as memory:
        age.decrypt(folder / _ENCRYPTED, age.read_key((folder / _KEY).readlink()), memory / "suite")
        yield shuffled(_read(memory / "suite"))


def _write(suite: Suite, counts: list[int], folder: Path) -> None:
    folder.mkdir()
    cases = []
    for index, (file, count) in enumerate(zip(suite.scenarios, counts, strict=True)):
        stage_workspace(file, folder / f"workspace-{index}")
        scenario = file.case.scenario.model_copy(update={"trials": count})
        cases.append((path_as_text(file.source.path), file.case.model_copy(update={"scenario": scenario})))
    stored = _Snapshot(
        format=1,
        cases=tuple(cases),
        thresholds=dict(suite.thresholds),
        envelope=suite.envelope,
        lane=suite.lane,
        recipients=tuple(suite.recipients),
    )
    (folder / _PLAIN).write_bytes(stored.model_dump_json(exclude_unset=True).encode())


def _read(folder: Path) -> Suite:
    stored = _Snapshot.model_validate_json((folder / _PLAIN).read_bytes())
    files = [
        ScenarioFile(
            Source(Path(name), Tree()),
            case,
            None if case.scenario.workspace.from_ is None else folder / f"workspace-{index}",
            {path.name: path for path in check_files_beside(folder / f"workspace-{index}").glob("*")},
        )
        for index, (name, case) in enumerate(stored.cases)
    ]
    source = Source(Path(stored.envelope.name), Tree()) if stored.envelope else None
    return Suite(
        files,
        stored.thresholds,
        source=source,
        envelope=stored.envelope,
        lane=stored.lane,
        recipients=stored.recipients,
    )
