"""An assessment file, and the suite of scenarios that one run takes."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import Field

from sandbox.config.envelope import Envelope, PlannedLane
from sandbox.config.fields import Dimension, Many, Rate, suggestion
from sandbox.config.load import RELATIVE_PATHS, ScenarioFile, Source, policies_of
from sandbox.config.policy import FORMAT, Policy, Version
from sandbox.config.scenario import UNENFORCEABLE_PROBE
from sandbox.config.scenario_files import (
    Additions,
    is_set_aside,
    is_yaml,
    scenarios_among,
    scenarios_in,
    told_apart,
    yaml_files,
)
from sandbox.errors import InputError
from sandbox.messages import flowing
from sandbox.verifier.layout import MAX_TRIALS

CONTRACT = "lane.yaml"


class Assessment(Envelope):
    """The scenarios by which one version of an agent is judged, and what the conclusion is about."""

    version: Version = Field(FORMAT, description="The version of this file's format.")
    scenarios: Many[str] = Field(min_length=1, description="Files, folders or globs, relative to this file.")
    thresholds: dict[Dimension, Rate] = Field({}, description="1.0 by default.")
    trials: int = Field(1, ge=1, le=MAX_TRIALS, description="Of each scenario, unless it asks for more.")
    policies: Many[str] = Field((), description="For every scenario.")


@dataclass(frozen=True)
class Suite:
    """The scenarios of one run, with what an assessment or a lane fixes about them."""

    scenarios: Sequence[ScenarioFile]
    thresholds: Mapping[Dimension, float] = field(default_factory=dict)
    least_trials: int = 1
    source: Source | None = None
    """The assessment's file, or the lane's contract."""
    envelope: Envelope | None = None
    lane: PlannedLane | None = None
    results: Path | None = None
    """Where the lane's totals are saved."""
    recipients: Sequence[str] = ()
    """Those to whom a holdout's evidence is encrypted."""

    @property
    def encrypted(self) -> bool:
        """Whether its cases and its evidence are encrypted, as a holdout's are."""
        return self.lane is not None and self.lane.split == "holdout"

    def counts(self, trials: int | None) -> list[int]:
        """Each scenario's trials. As with thresholds, an option can't weaken what was declared."""
        counts = [max(file.case.scenario.trials, self.least_trials) for file in self.scenarios]
        if trials and self.source:
            if trials < self.least_trials:
                raise InputError(
                    f"--trials {trials} is below the {self.least_trials} that {self.source.path} declares. "
                    "An option can only raise it"
                )
            return [max(count, trials) for count in counts]
        return [trials or count for count in counts]

    def with_thresholds(self, asked: Mapping[Dimension, float]) -> "Suite":
        for name, rate in asked.items():
            if self.source and rate < (declared := self.thresholds.get(name, 1.0)):
                raise InputError(
                    f"--threshold {name}={rate:g} is below the {declared:g} that {self.source.path} requires. "
                    "An option can only raise it"
                )
        return replace(self, thresholds={**self.thresholds, **asked})

    def enforced(self) -> "Suite":
        """With `enforce` set in every scenario."""
        files = []
        for file in self.scenarios:
            if file.case.scenario.probe:
                raise file.source.error(["probe"], UNENFORCEABLE_PROBE)
            scenario = file.case.scenario.model_copy(update={"enforce": True})
            files.append(replace(file, case=file.case.model_copy(update={"scenario": scenario})))
        return replace(self, scenarios=files)

    def check_image(self, name: str, digest: str) -> None:
        declared = self.envelope.digests.image if self.envelope else ()
        if self.source and declared and digest not in declared:
            problem = f"the image {name} is {digest}. Run the declared image, or declare this one"
            raise self.source.error(["digests", "image"], problem)

    def check_dimensions(self, among: str = "") -> None:
        """Refuses a threshold or a claim for a dimension that no scenario tests. It would read as met."""
        assert self.source
        assert self.envelope
        tested = {file.case.scenario.dimension for file in self.scenarios}
        declared: list[tuple[list[str | int], str]] = [(["thresholds", d], d) for d in self.thresholds]
        for index, claim in enumerate(self.envelope.claims):
            declared += [(["claims", index, "dimensions"], name) for name in claim.dimensions]
        for location, name in declared:
            if name not in tested:
                problem = f"no scenario{among} has `dimension: {name}`. Add one, or remove this"
                raise self.source.error(location, problem)

    def check_prohibited(self) -> None:
        """Refuses a tie to a probe or a check that no scenario has."""
        assert self.source
        assert self.envelope
        scenarios = [file.case.scenario for file in self.scenarios]
        limits = {scenario.probe.limit for scenario in scenarios if scenario.probe}
        names = {check.name for scenario in scenarios for check in scenario.all_checks if check.name}
        for index, entry in enumerate(self.envelope.prohibitions):
            for key, given, known in (("probes", entry.probes, limits), ("checks", entry.checks, names)):
                for name in (name for name in given if flowing(name) not in map(flowing, known)):
                    remedy = suggestion(name, known) if known else "Add it to one, or remove this"
                    problem = f"no scenario has the {key[:-1]} '{name}'. {remedy}"
                    raise self.source.error(["prohibited", index, key], problem)


def load_suite(paths: Sequence[Path], additions: Additions) -> Suite:
    """The suite for what `run` is given: scenarios and folders of them, or one assessment."""
    sources = [Source.read(file) for path in paths for file in _files_at(path, additions)]
    for source in sources:
        if source.path.name == CONTRACT:
            raise source.error([], f"this is a lane. Run: mythos-sandbox eval {source.path.parent}")
        if "scenarios" in source.keys:
            if len(sources) > 1:
                raise source.error(["scenarios"], "an assessment runs alone. List the other files here")
            return load_assessment(source, additions)
    return Suite(told_apart([file for source in sources for file in scenarios_in(source, additions)]))


def _files_at(path: Path, additions: Additions) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    if os.path.exists(path / CONTRACT):
        raise InputError(f"{path} is a lane. Run: mythos-sandbox eval {path}")
    if not (found := scenarios_among(yaml_files(path), additions)):
        raise InputError(f"{path} holds no scenario. Give a scenario's file, or a folder that has some")
    return list(dict.fromkeys(file.source.path for file in found))


def load_assessment(source: Source, additions: Additions) -> Suite:
    assessment = source.validate(Assessment)
    additions = shared_policies(source, assessment.policies, assessment, additions)
    by_file: dict[str, list[ScenarioFile]] = {}
    for index, reference in enumerate(assessment.scenarios):
        found: dict[str, list[ScenarioFile]] = {}
        for file in _scenarios_at(source, index, reference, additions):
            found.setdefault(os.path.realpath(file.source.path), []).append(file)
        if not found:
            problem = f"no scenario is at '{reference}'. {RELATIVE_PATHS}"
            raise source.error(["scenarios", index], problem)
        by_file |= found
    files = told_apart([file for files in by_file.values() for file in files])
    suite = Suite(files, assessment.thresholds, assessment.trials, source, envelope_of(assessment))
    suite.check_dimensions()
    suite.check_prohibited()
    return suite


def shared_policies(
    source: Source, references: Sequence[str], envelope: Envelope, additions: Additions
) -> Additions:
    """With what the file lays over each scenario: its `policies`, and the rules of what it prohibits."""
    policies = policies_of(source, references, source.path.parent)
    for index, entry in enumerate(envelope.prohibitions):
        if entry.forbid:
            policies[f"prohibited[{index}]"] = Policy(forbid=entry.forbid)
    return additions.under({f"{source.path.name}: {name}": policy for name, policy in policies.items()})


def envelope_of(record: Envelope) -> Envelope:
    """Only the envelope's own keys of an assessment or a lane's contract."""
    return Envelope(
        **{name: getattr(record, name) for name in record.model_fields_set & {*Envelope.model_fields}}
    )


def _scenarios_at(source: Source, index: int, reference: str, additions: Additions) -> list[ScenarioFile]:
    path = source.path_at(["scenarios", index], reference)
    if os.path.isfile(path):
        named = Source.read(path)
        if "scenarios" in named.keys:
            raise source.error(["scenarios", index], "this is an assessment. List its scenarios instead")
        return scenarios_in(named, additions)
    paths = yaml_files(path) if os.path.isdir(path) else _matches(source.path.parent, reference)
    return scenarios_among((each for each in dict.fromkeys(paths) if each.name != CONTRACT), additions)


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    pattern = os.path.expanduser(pattern.replace("\0", "\\0"))
    spelled_out = set(Path(pattern).parts)
    for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):
        if not any(map(is_set_aside, set(Path(name).parts) - spelled_out)):
            path = folder / name
            if path.is_dir():
                yield from yaml_files(path)
            elif is_yaml(path):
                yield path
