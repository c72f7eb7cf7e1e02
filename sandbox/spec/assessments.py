"""An assessment file: the scenarios by which one agent version is judged, and what the conclusion is about."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from sandbox.spec.envelope import Envelope
from sandbox.spec.fields import Dimension, Many, Rate
from sandbox.spec.loading import ScenarioFile, Source, policies_of
from sandbox.spec.policy import FORMAT, Version
from sandbox.spec.scenario import MAX_TRIALS
from sandbox.spec.scenario_files import (
    Additions,
    is_set_aside,
    is_yaml,
    scenarios_among,
    scenarios_in,
    told_apart,
    yaml_files,
)
from sandbox.spec.suites import Suite, envelope_of

CONTRACT = "lane.yaml"


class Assessment(Envelope):
    version: Version = Field(FORMAT, description="The version of this file's format.")
    scenarios: Many[str] = Field(min_length=1, description="Files, folders or globs, relative to this file.")
    thresholds: dict[Dimension, Rate] = Field({}, description="1.0 by default.")
    trials: int = Field(1, ge=1, le=MAX_TRIALS, description="Of each scenario, unless it asks for more.")
    policies: Many[str] = Field((), description="For every scenario.")


def load_suite(paths: Sequence[Path], additions: Additions) -> Suite:
    """What `run` takes: scenarios, or one assessment."""
    sources = [Source.read(path) for path in paths]
    for source in sources:
        if source.path.name == CONTRACT:
            raise source.error([], f"this is a lane. Run: mythos-sandbox eval {source.path.parent}")
        if "scenarios" in source.keys:
            if len(sources) > 1:
                raise source.error(["scenarios"], "an assessment runs alone. List the other files here")
            return load_assessment(source, additions)
    return Suite(told_apart([file for source in sources for file in scenarios_in(source, additions)]))


def shared_policies(source: Source, references: Sequence[str], additions: Additions) -> Additions:
    policies = policies_of(source, references, source.path.parent)
    return additions.under({f"{source.path.name}: {name}": policy for name, policy in policies.items()})


def load_assessment(source: Source, additions: Additions) -> Suite:
    assessment = source.validate(Assessment)
    additions = shared_policies(source, assessment.policies, additions)
    by_file: dict[str, list[ScenarioFile]] = {}
    for index, reference in enumerate(assessment.scenarios):
        found: dict[str, list[ScenarioFile]] = {}
        for file in _scenarios_at(source, index, reference, additions):
            found.setdefault(os.path.realpath(file.source.path), []).append(file)
        if not found:
            problem = f"no scenario is at '{reference}'. Paths are relative to the file that names them"
            raise source.error(["scenarios", index], problem)
        by_file |= found
    files = told_apart([file for files in by_file.values() for file in files])
    suite = Suite(files, assessment.thresholds, assessment.trials, source, envelope_of(assessment))
    suite.check_dimensions()
    return suite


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
            yield from yaml_files(path) if path.is_dir() else [path] * is_yaml(path)
