"""From a file to a sealed run."""

from collections.abc import Callable
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from sandbox.errors import InputError
from sandbox.evidence import layout, log
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.keys import local_signer
from sandbox.evidence.writing import RunWriter, new_run_id
from sandbox.importing import agentdojo, har, openai
from sandbox.importing.documents import documents, read_file
from sandbox.importing.recorded import Recorded
from sandbox.judge import METHOD
from sandbox.judge.results import Result
from sandbox.report.page.assembly import with_the_run
from sandbox.spec.loading import load_policy
from sandbox.spec.paths import path_as_text
from sandbox.spec.plan import Case, Image
from sandbox.spec.scenario import Scenario
from sandbox.verify.sealing import judge_and_seal
from sandbox.wire.json_values import Unreadable

MAX_EVENTS = 1_000_000
"""Nearly each can have a file, and the manifest that lists those must stay readable."""
_MAX_EVENT_BYTES = log.MAX_LINE_BYTES - 1024  # The rest of the line is its link, number and time.
_LONGEST_NAME = 200

_READERS: dict[str, tuple[Callable[[bytes], Recorded], str]] = {
    "openai": (openai.read, openai.REMEDY),
    "agentdojo": (agentdojo.read, agentdojo.REMEDY),
    "har": (har.read, har.REMEDY),
}

type _Scenarios = dict[tuple[str, tuple[str, ...]], list[tuple[int, Recorded]]]
"""By a scenario's name and models, its trials, each after its line."""


def import_file(path: Path, format_: str, out: Path | None) -> tuple[Result, list[str]]:
    """The sealed result, and remarks on the file. Whatever goes wrong, no run is left behind."""
    content = read_file(path)
    scenarios = _read(path, content, format_)
    trials = [trial for group in scenarios.values() for trial in group]
    signer, policies = local_signer(), {"base": load_policy("base")}
    writer = RunWriter(new_run_id(), out)
    try:
        for (name, models), group in scenarios.items():
            scenario = Scenario.model_validate({"name": name, "trials": len(group), "model": models})
            writer.add_case(Case(scenario=scenario, policies=policies), path, len(group))
        # No image was seen, so the seal names the record in its place.
        record = Image(name=path_as_text(path.name), digest=f"sha256:{sha256(content).hexdigest()}")
        plan_digest = writer.add_plan(record, METHOD, {}, imported_from=format_)
        room = MAX_EVENTS
        for number, (line, recorded) in enumerate(trials, 1):
            room -= _write(recorded, writer.path, number, plan_digest, room, f"{path}:{line}")
        result = judge_and_seal(writer, signer, with_the_run)
    except BaseException:
        writer.claim.discard()
        raise
    return result, list(dict.fromkeys(remark for _, recorded in trials for remark in recorded.remarks))


def _read(path: Path, content: bytes, format_: str) -> _Scenarios:
    read, remedy = _READERS[format_]
    scenarios: _Scenarios = {}
    for document in documents(path, content):
        try:
            recorded = read(document.content)
        except (Unreadable, RecursionError) as error:
            raise InputError(f"{path}:{document.line}: {str(error)[:400]}. {remedy}") from None
        name = recorded.scenario or path_as_text(path.stem)[:_LONGEST_NAME]
        scenarios.setdefault((name, recorded.models), []).append((document.line, recorded))
    return scenarios


def _write(recorded: Recorded, run: Path, number: int, plan_digest: str, room: int, where: str) -> int:
    """Returns the number of events, which is at most `room`."""
    (blobs := run / layout.blobs(number)).mkdir(parents=True)
    now = 0
    trial = log.LogWriter(run / layout.events(number), log.first_link(plan_digest, number), lambda: now)
    with closing(trial):
        for seconds, event in recorded.events(BlobStore(blobs, "i").put):
            if trial.count == room:
                raise InputError(f"{where}: an import holds at most {MAX_EVENTS:,} events. Split the file")
            if len(log.encode(event)) > _MAX_EVENT_BYTES:
                limit = log.MAX_LINE_BYTES >> 20
                raise InputError(f"{where}: a call or a request's head is larger than {limit} MB. Remove it")
            now = round(seconds * 1e6) * 1000
            trial.emit(event)
    return trial.count
