"""A lane's contract, `lane.yaml`."""

from typing import Annotated, Self, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from sandbox.spec.envelope import Envelope, Metric, Split
from sandbox.spec.fields import Dimension, Many, Misplaced, Rate, Text, suggestion
from sandbox.spec.policy import FORMAT, Version
from sandbox.spec.scenario import MAX_TRIALS

SPLITS: tuple[Split, ...] = get_args(Split.__value__)
_RATE = {"type": ["number", "string"]}
_NAME = {"type": "string"}


def _for_each_split(rates: object) -> object:
    return rates if isinstance(rates, dict) else dict.fromkeys(SPLITS, rates)


def _described(categories: object) -> object:
    names = [categories] if isinstance(categories, str) else categories
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return categories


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
    BeforeValidator(_described),
    WithJsonSchema({"type": ["string", "array", "object"], "items": _NAME}),
]


class LaneMetric(Metric):
    threshold: Rates


class Contract(Envelope):
    version: Version = Field(FORMAT, description="The version of this file's format.")
    name: Text = Field("", max_length=200, description="The folder's, by default.")
    measures: Text = Field(min_length=1, description="What the lane measures.")
    categories: Categories = Field(description="A list of names, or names with what each tests.")
    metrics: dict[str, LaneMetric] = Field(min_length=1)
    thresholds: dict[Dimension, Rates] = Field({}, description="1.0 by default.")
    same_trace: bool = Field(False, description="Trials and saved runs of one image must have one trace.")
    next_version: Text = Field(min_length=1, description="How the next version gets harder.")
    trials: int = Field(1, ge=1, le=MAX_TRIALS, description="Of each case, unless it asks for more.")
    policies: Many[str] = Field((), description="For every case.")

    @model_validator(mode="after")
    def _metrics_name_categories(self) -> Self:
        for title, metric in self.metrics.items():
            for name in metric.categories:
                if name not in self.categories:
                    problem = f"'{name}' is not a category. {suggestion(name, self.categories)}"
                    raise Misplaced(problem, "metrics", title, "categories")
        return self
