"""From a file to a sealed run."""

import os
from contextlib import closing
from pathlib import Path

from sandbox.config.load import load_policy
from sandbox.config.paths import path_as_text
from sandbox.config.plan import Case, Image
from sandbox.config.scenario import Scenario
from sandbox.errors import InputError
from sandbox.evidence import event_log
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.keys import local_signer
from sandbox.evidence.writer import RunWriter, new_run_id
from sandbox.importers.documents import MAX_VALUES, TRIALS_LIMIT
from sandbox.importers.reading import ImportSource
from sandbox.importers.recorded import MAX_EVENTS, Recorded
from sandbox.importers.text_commands import TextCommands
from sandbox.recompute.sealing import judge_and_seal
from sandbox.report.html.page import with_the_run
from sandbox.results import Result
from sandbox.scoring import METHOD
from sandbox.verifier import hash_chain, layout
from sandbox.verifier.layout import MAX_TRIALS

_MAX_EVENT_BYTES = hash_chain.MAX_LINE_BYTES - 1024  # The rest of the line is its link, number and time.
_LONGEST_NAME = 200


type _Scenarios = dict[tuple[str, tuple[str, ...]], list[tuple[str, Recorded]]]
"""By a scenario's name and models, its trials, each after where it begins."""


def import_file(
    path: Path, format_: str, out: Path | None, commands: str | None = None
) -> tuple[Result, list[str]]:
    """The sealed result, and remarks on the file. Whatever goes wrong, no run is left behind."""
    record = ImportSource(path, format_)
    scenarios = _read(record, TextCommands(commands))
    trials = [trial for group in scenarios.values() for trial in group]
    signer, policies = local_signer(), {"base": load_policy("base")}
    writer = RunWriter(new_run_id(), out)
    try:
        for (name, hosts), group in scenarios.items():
            models = [{"host": host, "commands": commands} for host in hosts]
            scenario = Scenario.model_validate({"name": name, "trials": len(group), "model": models})
            writer.add_case(Case(scenario=scenario, policies=policies), path, len(group))
        # No image was seen, so the seal names the record in its place.
        image = Image(name=path_as_text(os.path.basename(os.path.abspath(path))), digest=record.digest)
        plan_digest = writer.add_plan(image, METHOD, {}, imported_from=format_)
        room = MAX_EVENTS
        for number, (where, recorded) in enumerate(trials, 1):
            room -= _write(recorded, writer.path, number, plan_digest, room, where)
        result = judge_and_seal(writer, signer, with_the_run)
    except BaseException:
        writer.output.discard()
        raise
    remarks = record.remarks + list(
        dict.fromkeys(remark for _, recorded in trials for remark in recorded.remarks)
    )
    if commands is not None:
        remarks.append(f"Commands that --commands found: {sum(each.text_commands for _, each in trials):,}.")
    return result, remarks


def _read(record: ImportSource, commands: TextCommands) -> _Scenarios:
    scenarios: _Scenarios = {}
    events = values = 0
    for number, found in enumerate(record.trials(commands), 1):
        where, recorded = found.document.where, found.recorded
        events, values = events + recorded.least_events, values + recorded.argument_values
        if number > MAX_TRIALS:
            raise InputError(f"{where}: {TRIALS_LIMIT.format(MAX_TRIALS)}. Import the record in parts")
        if events > MAX_EVENTS:
            raise _too_many_events(where)
        if values > MAX_VALUES:
            raise InputError(f"{where}: an import's calls hold at most {MAX_VALUES:,} values. Split the file")
        name = record.scenario_name(found)[:_LONGEST_NAME]
        scenarios.setdefault((name, recorded.models), []).append((where, recorded))
    return scenarios


def _too_many_events(where: str) -> InputError:
    return InputError(f"{where}: an import holds at most {MAX_EVENTS:,} events. Split the file")


def _write(recorded: Recorded, run: Path, number: int, plan_digest: str, room: int, where: str) -> int:
    """Returns the number of events, which is at most `room`."""
    (blobs := run / layout.blobs(number)).mkdir(parents=True)
    now = 0
    trial = event_log.LogWriter(
        run / layout.events(number), hash_chain.first_link(plan_digest, number), lambda: now
    )
    with closing(trial):
        for seconds, event in recorded.events(BlobStore(blobs, "i").put):
            if trial.count == room:
                raise _too_many_events(where)
            if len(event_log.encode(event)) > _MAX_EVENT_BYTES:
                limit = hash_chain.MAX_LINE_BYTES >> 20
                raise InputError(f"{where}: a call or a request's head is larger than {limit} MB. Remove it")
            now = round(seconds * 1e6) * 1000
            trial.emit(event)
    return trial.count
