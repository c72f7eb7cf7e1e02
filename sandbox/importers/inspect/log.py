"""A log's samples, and whether it has all that its task set out to run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from sandbox.importers.documents import Document, value_of
from sandbox.importers.files import Files
from sandbox.importers.inspect.sample import Sample, read_sample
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


def trials(given: Sequence[Sequence[Document]], files: Files, commands: TextCommands) -> Iterator[Found]:
    for found in given:
        for first, log, samples in _logs_in(found):
            if samples:
                yield from _trials(log, samples, commands)
                continue
            with first.reading():
                if len(given) == 1 or not log:
                    raise Unreadable("this log holds no samples")
            # Among other logs, one of a task that never began must not keep those from being read.
            transcript = Transcript(b"", commands)
            transcript.add_gap(
                "part_missing", f"the log holds no samples, and its status is '{log.status[:80]}'"
            )
            yield Found(first, transcript.recorded(log.eval.task))


def _logs_in(found: Sequence[Document]) -> list[tuple[Document, _Log | None, list[tuple[Document, Sample]]]]:
    """Each header, with the samples inside it or after it. Samples that were saved by themselves have none."""
    logs: list[tuple[Document, _Log | None, list[tuple[Document, Sample]]]] = []
    for document in found:
        with document.reading():
            fields = convert(value_of(document.content), dict[str, Json])
            if "eval" in fields:
                log = convert(fields, _Log)
                inside = [
                    (replace(document, content=to_json(each).encode()), each) for each in log.samples or ()
                ]
                logs.append((document, log, [(each, convert(value, Sample)) for each, value in inside]))
                continue
            if not logs:
                logs.append((document, None, []))
            logs[-1][2].append((document, convert(fields, Sample)))
    return logs


def _trials(
    log: _Log | None, samples: list[tuple[Document, Sample]], commands: TextCommands
) -> Iterator[Found]:
    # Inspect appends a sample again when it changes it. Another attempt at it has another uuid.
    latest = {
        (str(each.id), each.epoch, each.uuid or number): (at, each)
        for number, (at, each) in enumerate(samples)
    }
    ordered = sorted(
        latest.values(), key=lambda pair: (isinstance(pair[1].id, str), pair[1].id, pair[1].epoch)
    )
    shortfall = log and _shortfall(log, len({key[:2] for key in latest}))
    for document, sample in ordered:
        transcript = Transcript(document.content, commands)
        with document.reading():
            try:
                read_sample(transcript, sample)
            except Unreadable as error:
                raise Unreadable(f"sample {str(sample.id)[:80]}: {error}") from None
        if shortfall and sample is ordered[-1][1]:
            transcript.add_gap("part_missing", shortfall)
        name = f"{log.eval.task[:100]}/{sample.id}" if log else f"sample/{sample.id}"
        yield Found(replace(document, content=b""), transcript.recorded(name))


def _shortfall(log: _Log, held: int) -> str | None:
    if held < log.planned:
        return f"the log holds {held:,} of its task's {log.planned:,} samples, and its status is '{log.status[:80]}'"
    return (
        None if log.status == "success" else f"the task did not end well: its status is '{log.status[:80]}'"
    )
