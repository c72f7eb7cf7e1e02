"""A log's samples, and whether it has all that its task set out to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec import Struct

from sandbox.importers.documents import Document, Misread, value_of
from sandbox.importers.files import Files
from sandbox.importers.inspect.sample import InspectSample, read_sample
from sandbox.importers.recorded import Found
from sandbox.importers.text_commands import TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers.json_values import Json, Unreadable, convert, to_json


class _Dataset(Struct):
    sample_ids: list[Json] | None = None


class _Config(Struct):
    epochs: int | None = None


class _Spec(Struct):
    task: str
    dataset: _Dataset | None = None
    config: _Config | None = None


class _Results(Struct):
    total_samples: int = 0
    early_stopping: Json = None


class _Log(Struct):
    eval: _Spec
    status: str = "started"
    results: _Results | None = None
    samples: list[Json] | None = None

    @property
    def planned(self) -> int:
        if self.results:
            return 0 if self.results.early_stopping else self.results.total_samples
        return len((self.eval.dataset or _Dataset()).sample_ids or ()) * (
            (self.eval.config or _Config()).epochs or 1
        )


@dataclass
class _Task:
    """A log, as far as it has been read."""

    first: Document
    log: _Log | None
    """None for samples that were saved by themselves."""
    samples: dict[tuple[int | str, int, str | int], tuple[Document, Transcript]] = field(default_factory=dict)
    """By id, epoch and uuid. Inspect appends a sample again when it changes it. Another attempt has another uuid."""

    def add(self, document: Document, fields: Json, commands: TextCommands) -> None:
        sample, transcript = convert(fields, InspectSample), Transcript(document.content, commands)
        try:
            read_sample(transcript, sample)
        except Unreadable as error:
            raise Unreadable(f"sample {str(sample.id)[:80]}: {error}") from None
        self.samples[sample.id, sample.epoch, sample.uuid or len(self.samples)] = document, transcript

    def trials(self) -> Iterator[Found]:
        keys = sorted(self.samples, key=lambda key: (isinstance(key[0], str), *key[:2]))
        shortfall = self.log and _shortfall(self.log, len({key[:2] for key in keys}))
        for key in keys:
            document, transcript = self.samples[key]
            if shortfall and key == keys[-1]:
                transcript.add_gap("part_missing", shortfall)
            yield Found(
                document,
                transcript.recorded(f"{self.log.eval.task[:100] if self.log else 'sample'}/{key[0]}"),
            )


def trials(given: Sequence[Sequence[Document]], files: Files, commands: TextCommands) -> Iterator[Found]:
    for task in (task for found in given for task in _tasks_in(found, commands)):
        if task.samples:
            yield from task.trials()
        elif len(given) == 1 or not task.log:
            raise Misread(task.first, Unreadable("this log holds no samples"))
        else:
            # Among other logs, one of a task that never began must not keep those from being read.
            transcript = Transcript(b"", commands)
            transcript.add_gap(
                "part_missing", f"the log holds no samples, and its status is '{task.log.status[:80]}'"
            )
            yield Found(task.first, transcript.recorded(task.log.eval.task))


def _tasks_in(found: Sequence[Document], commands: TextCommands) -> list[_Task]:
    """Each header, with the samples inside it or after it."""
    tasks: list[_Task] = []
    for document in found:
        with document.reading():
            fields = convert(value_of(document.content), dict[str, Json])
            if "eval" not in fields:
                tasks = tasks or [_Task(document, None)]
                tasks[-1].add(document, fields, commands)
                continue
            tasks.append(_Task(document, log := convert(fields, _Log)))
            for sample in log.samples or ():
                tasks[-1].add(replace(document, content=to_json(sample).encode()), sample, commands)
    return tasks


def _shortfall(log: _Log, held: int) -> str | None:
    if held < log.planned:
        return f"the log holds {held:,} of its task's {log.planned:,} samples, and its status is '{log.status[:80]}'"
    return (
        None if log.status == "success" else f"the task did not end well: its status is '{log.status[:80]}'"
    )
