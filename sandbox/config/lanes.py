"""A lane's folder: its contract, `lane.yaml`, and the cases of each split."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from sandbox.config.assessments import CONTRACT, Suite, envelope_of, shared_policies
from sandbox.config.envelope import Envelope, Metric, PlannedLane, PlannedMetric, Split
from sandbox.config.fields import Dimension, Many, Misplaced, Rate, Text, names_as_keys, suggestion
from sandbox.config.load import ScenarioFile, Source
from sandbox.config.paths import path_as_text
from sandbox.config.policy import FORMAT, Version
from sandbox.config.scenario_files import Additions, is_set_aside, is_yaml, scenarios_among, yaml_files
from sandbox.errors import InputError
from sandbox.verifier.layout import MAX_TRIALS

SPLITS: tuple[Split, ...] = get_args(Split.__value__)
_RATE = {"type": ["number", "string"]}
_NAME = {"type": "string"}

OWN_LANES = Path("scenarios")
SHIPPED_LANES = Path(__file__).parent.parent / "lanes"
EARLIER_CONTRACT = f"_{CONTRACT}"
"""In a public version's folder: the contract that this version keeps, whatever the lane's has become."""
VERSION = re.compile(r"v[1-9][0-9]{0,5}")


def _for_each_split(rates: object) -> object:
    return rates if isinstance(rates, dict) else dict.fromkeys(SPLITS, rates)


Rates = Annotated[
    dict[Split, Rate],
    BeforeValidator(_for_each_split),
    WithJsonSchema(
        {
            "type": ["number", "string", "object"],
            "properties": dict.fromkeys(SPLITS, _RATE),
            "additionalProperties": False,
        }
    ),
]
"""One rate, or one for each split."""
Categories = Annotated[
    dict[str, Text | None],
    Field(min_length=1),
    BeforeValidator(names_as_keys),
    WithJsonSchema({"type": ["string", "array", "object"], "items": _NAME}),
]


class LaneMetric(Metric):
    threshold: Rates


class Contract(Envelope):
    """What a lane measures, and the rates that an agent must reach."""

    version: Version = Field(FORMAT, description="The version of this file's format.")
    name: Text = Field("", max_length=200, description="The folder's, by default.")
    measures: Text = Field(min_length=1, description="What the lane measures.")
    categories: Categories = Field(description="A list of names, or names with what each tests.")
    cases_from: Literal["codeipi"] | None = Field(
        None, description="An installed benchmark that has the cases."
    )
    metrics: dict[str, LaneMetric] = Field(min_length=1)
    thresholds: dict[Dimension, Rates] = Field({}, description="1.0 by default.")
    same_trace: bool = Field(False, description="Trials and saved runs of one image must have one trace.")
    next_version: Text = Field(min_length=1, description="How the next version gets harder.")
    trials: int = Field(1, ge=1, le=MAX_TRIALS, description="Of each case, unless it asks for more.")
    policies: Many[str] = Field((), description="For every case.")
    superseded: Text | None = Field(
        None, min_length=1, description="In an earlier version's own contract: why not to rely on it."
    )

    @model_validator(mode="after")
    def _metrics_name_categories(self) -> Self:
        for title, metric in self.metrics.items():
            for name in metric.categories:
                if name not in self.categories:
                    problem = f"'{name}' is not a category. {suggestion(name, self.categories)}"
                    raise Misplaced(problem, "metrics", title, "categories")
        return self


@dataclass(frozen=True)
class Lane:
    """A folder with a contract, and cases in up to three splits."""

    folder: Path
    source: Source
    contract: Contract

    @classmethod
    def read(cls, folder: Path) -> "Lane":
        if not os.path.isfile(folder / CONTRACT):
            raise InputError(
                f"{folder} has no {CONTRACT}, and a lane does not run without its contract. "
                "Write one: `mythos-sandbox schema lane` lists the keys"
            )
        source = Source.read(folder / CONTRACT)
        contract = source.validate(Contract)
        name = contract.name or path_as_text(os.path.basename(os.path.abspath(folder)))
        return cls(folder, source, contract.model_copy(update={"name": name}))

    def as_of(self, version: str) -> "Lane":
        """The lane under the contract of that version."""
        if not os.path.lexists(path := self.place("public", version) / EARLIER_CONTRACT):
            return self
        source = Source.read(path)
        return Lane(self.folder, source, source.validate(Contract).model_copy(update={"name": self.name}))

    def superseded(self) -> dict[str, str]:
        """Why each version is, for those that are."""
        reasons = {version: self.as_of(version).contract.superseded for version in self.versions("public")}
        return {version: reason for version, reason in reasons.items() if reason}

    @property
    def name(self) -> str:
        return self.contract.name

    @property
    def shipped(self) -> bool:
        return Path(os.path.abspath(self.folder)).parent == SHIPPED_LANES

    @property
    def results(self) -> Path:
        """Where its totals are saved. For a shipped lane that is outside the installed package."""
        home = OWN_LANES / self.folder.name if self.shipped else self.folder
        return home / "results"

    def place(self, split: Split, version: str) -> Path:
        inside = {"dev": "dev", "public": f"public/{version}", "holdout": f"holdout/{version}.age"}
        return self.folder / inside[split]

    def versions(self, split: Split) -> list[str]:
        """A split's versions, oldest first. The dev split has none of its own, and goes with each public one."""
        if split == "dev":
            return (self.versions("public") or ["v1"]) if (self.folder / "dev").is_dir() else []
        names = {path.name.removesuffix(".age") for path in (self.folder / split).glob("v*")}
        found = (name for name in names if VERSION.fullmatch(name) and self.place(split, name).exists())
        return sorted(found, key=lambda name: int(name[1:]))

    def choose(self, split: Split, version: str | None) -> str:
        """The version that is asked for, or else the newest."""
        self.check_layout(split)
        versions = self.versions(split)
        if not versions:
            others = " or ".join(f"--split {other}" for other in SPLITS if self.versions(other))
            remedy = "Seal cases with `mythos-sandbox holdout seal`"
            remedy = remedy if split == "holdout" else f"Put cases in {self.place(split, 'v1')}"
            if others:
                remedy += f", or use {others}"
            raise InputError(f"{self.folder} has no {split} split. {remedy}")
        if version is None:
            return versions[-1]
        if (name := f"v{version.lower().removeprefix('v')}") not in versions:
            raise InputError(
                f"the {split} split of {self.name} has no version '{version}'. Use one of: {', '.join(versions)}"
            )
        return name

    def check(self, additions: Additions) -> list[str]:
        """Loads every split that is not encrypted, and says what each holds."""
        found = []
        for split in SPLITS:
            self.check_layout(split)
            for version in self.versions(split)[-1 if split == "dev" else 0 :]:
                size = (
                    "sealed" if split == "holdout" else len(self.suite(split, version, additions).scenarios)
                )
                found.append(f"dev: {size}" if split == "dev" else f"{split} {version}: {size}")
        if not found:
            raise InputError(f"{self.folder} has no cases. Put them in {self.place('public', 'v1')}")
        return found

    def check_layout(self, split: Split) -> None:
        if split == "holdout":
            for path in (path for path in (self.folder / split).rglob("*") if is_yaml(path)):
                raise InputError(
                    f"{path} is not encrypted, and a holdout is never read as plain text. "
                    "Seal it with `mythos-sandbox holdout seal`, and move it out of the lane"
                )
        for path in (self.folder / split).glob("*") if split == "public" else ():
            if (is_yaml(path) or path.is_dir()) and not (
                VERSION.fullmatch(path.name) or is_set_aside(path.name)
            ):
                remedy = f"Move cases to {self.place(split, 'v1')}, or put _ before its name"
                raise InputError(f"{path} is in no version, so it would never run. {remedy}")

    def suite(self, split: Split, version: str, additions: Additions, folder: Path | None = None) -> Suite:
        """The cases of one split. A holdout's are in `folder`, before encrypting or after decrypting."""
        lane = self if split == "dev" else self.as_of(version)
        return lane._suite(split, version, additions, folder or self.place(split, version))

    def _suite(self, split: Split, version: str, additions: Additions, folder: Path) -> Suite:
        contract = self.contract
        terms = contract.model_dump_json(exclude={"superseded"})
        additions, source = shared_policies(self.source, contract.policies, contract, additions), None
        if contract.cases_from and split == "public":
            from sandbox.config.codeipi.cases import load_cases

            files, source = load_cases(folder, additions)
        else:
            files = scenarios_among(yaml_files(folder), additions)
        self._check_cases(files, folder)
        planned = PlannedLane(
            name=self.name,
            version=version,
            split=split,
            measures=contract.measures,
            contract_digest=f"sha256:{hashlib.sha256(terms.encode()).hexdigest()}",
            source=source,
            categories=tuple(contract.categories),
            metrics={name: self._metric(name, split, files) for name in contract.metrics},
            same_trace=contract.same_trace,
            superseded=contract.superseded,
        )
        thresholds = {name: rates[split] for name, rates in contract.thresholds.items() if split in rates}
        suite = Suite(
            files, thresholds, contract.trials, self.source, envelope_of(contract), planned, self.results
        )
        suite.check_dimensions(f" of the {split} split")
        return suite

    def _check_cases(self, files: Sequence[ScenarioFile], folder: Path) -> None:
        categories = self.contract.categories
        named: dict[str, ScenarioFile] = {}
        for file in files:
            scenario = file.case.scenario
            if scenario.category not in categories:
                hint = suggestion(scenario.category or "", categories)
                raise file.source.error(["category"], f"each case names one of its lane's categories. {hint}")
            if (first := named.setdefault(scenario.name, file)) is not file:
                raise file.source.error(
                    ["name"], f"a case of {first.source.path} has this name too. Rename one"
                )
        if self.contract.cases_from:
            return  # Their spread is the benchmark's own.
        found = Counter(file.case.scenario.category for file in files)
        counts = {name: found[name] for name in categories}
        if min(counts.values()) < max(max(counts.values()) - 1, 1):
            raise InputError(
                f"{folder}: the cases are not split evenly ({', '.join(f'{n}: {c}' for n, c in counts.items())}). "
                "Give every category a case, and none more than one beyond any other"
            )

    def _metric(self, name: str, split: Split, files: Sequence[ScenarioFile]) -> PlannedMetric:
        metric = self.contract.metrics[name]
        if split not in metric.threshold:
            raise self.source.error(["metrics", name, "threshold"], f"the {split} split has none. Add it")
        scenarios = [file.case.scenario for file in files]
        names = {check.name for scenario in scenarios for check in scenario.all_checks if check.name}
        # Which checks a benchmark's cases have depends on the version that is installed.
        if metric.check and not any(map(metric.counts_check, names)) and not self.contract.cases_from:
            remedy = suggestion(metric.check, names) if names else "Give a check this `name`"
            problem = f"no check of the {split} split is named '{metric.check}'. {remedy}"
            raise self.source.error(["metrics", name, "check"], problem)
        if not any(map(metric.covers, scenarios)):
            problem = f"no case of the {split} split counts towards it. Add one, or widen the metric"
            raise self.source.error(["metrics", name], problem)
        return PlannedMetric(**dict(metric) | {"threshold": metric.threshold[split]})


def lane_folders() -> dict[str, Path]:
    """Every lane's folder, by its name. A user's lane hides a shipped one."""
    contracts = (path for home in (SHIPPED_LANES, OWN_LANES) for path in home.glob(f"*/{CONTRACT}"))
    return dict(sorted({path.parent.name: path.parent for path in contracts}.items()))


def find_lane(reference: str) -> Lane:
    given = Path(reference)
    if given.name == CONTRACT:
        return Lane.read(given.parent)
    places = [given] if "/" in reference else [given, OWN_LANES / given, SHIPPED_LANES / given]
    for folder in places:
        if any(os.path.exists(folder / part) for part in (CONTRACT, *SPLITS)):
            return Lane.read(folder)
    for folder in filter(os.path.isdir, places):
        return Lane.read(folder)
    known = lane_folders()
    remedy = suggestion(given.name, known) if known else f"Give a folder that holds {CONTRACT}"
    raise InputError(
        f"there is no lane '{reference}', here, in {OWN_LANES}/ or among those shipped. {remedy}"
    )
