"""The result that a run stores, and what it is held against.

Only data is ever compared: codes, typed fields, counts and conclusions. The sentences in a result are written for
people, and can differ from one release, or one process, to the next.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from sandbox.errors import InputError, InvalidEvidence
from sandbox.results import Grade, Result, summary
from sandbox.scoring import METHOD
from sandbox.verifier import layout, manifest
from sandbox.verifier.plan import PlanOutline
from sandbox.verifier.verify import Sealed

_FIRST_METHOD_WITH_CODES = 2
_MALFORMED = (*manifest.UNREADABLE, LookupError, TypeError, AttributeError)


def sealed_grade(imported_from: str | None) -> Grade:
    """G2 is what this tool observed, and sealed with a key that the operator controls. G3 it was only told."""
    return "G2" if imported_from is None else "G3"


def check_method(method: int) -> None:
    if method > METHOD:
        raise InputError(f"this run was judged by version {method} of the method. Upgrade mythos-sandbox")


def read_stored_result(sealed: Sealed) -> Result:
    """Reads result.json, and no event. Raises unless it agrees with the signed summary and the plan."""
    check_method(sealed.plan.method)
    try:
        document = _decoded(sealed.folder.read(layout.RESULT))
        if sealed.plan.method < _FIRST_METHOD_WITH_CODES:
            _mark_uncoded(document)
        result = msgspec.convert(document, Result)
    except _MALFORMED as error:
        raise InvalidEvidence(f"{layout.RESULT} can't be read: {error}") from None
    if not (_has_signed_summary(sealed, result) and _fits_plan(sealed.plan, result)):
        raise InvalidEvidence(f"{layout.RESULT} is not the result that the seal and the plan describe")
    if result.grade != sealed_grade(sealed.plan.imported_from) or result.observed or result.reviews:
        raise InvalidEvidence(
            f"{layout.RESULT} claims a grade, an observer or a review. Only a verifier adds those"
        )
    return result


def check_recomputed(sealed: Sealed, recomputed: Result) -> None:
    """Raises unless the signed summary, and result.json if it is not withheld, have the same data as `recomputed`."""
    if not _has_signed_summary(sealed, recomputed) or not (
        layout.RESULT in sealed.withheld
        or _same_data(sealed.folder.read(layout.RESULT), manifest.canonical(recomputed))
    ):
        raise InvalidEvidence("the sealed result is not the one that the events give")


def _has_signed_summary(sealed: Sealed, result: Result) -> bool:
    return manifest.canonical(summary(result)) == manifest.canonical(sealed.statement.predicate.summary)


def _fits_plan(plan: PlanOutline, result: Result) -> bool:
    return (
        result.image == {"name": plan.image.name, "digest": plan.image.digest}
        and [trial.number for trial in result.trials] == list(plan.trial_numbers)
        and result.passed == (result.rule >= 4)
    )


def _same_data(stored: bytes, recomputed: bytes) -> bool:
    if stored == recomputed:
        return True
    expected = _without_sentences(recomputed)
    try:
        return _without_sentences(stored) == expected
    except _MALFORMED:
        return False


def _without_sentences(content: bytes) -> bytes:
    """As bytes, because Python takes 1, 1.0 and True for equal."""
    document = _decoded(content)
    del document["notes"], document["reason"]
    # A layer's summary and observations only retell the trials, and are grouped by their wording.
    document["layers"] = {name: layer["standing"] for name, layer in document["layers"].items()}
    for record in _coded_records(document):
        del record["reason"]
    return manifest.canonical(document)


def _decoded(content: bytes) -> Any:
    """Refuses any other spelling, such as a key that is given twice, which two JSON parsers could read differently."""
    document = msgspec.json.decode(content)
    if msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n" != content:
        raise msgspec.DecodeError("it is not as it was written")
    return document


def _coded_records(document: Any) -> Iterator[dict[str, Any]]:
    """Each finding, gap and check of a result."""
    yield from document["gaps"]
    for trial in document["trials"]:
        for key in ("findings", "waived", "checks", "gaps"):
            yield from trial[key]


def _mark_uncoded(document: Any) -> None:
    for record in _coded_records(document):
        record["code"] = None if record.get("passed") else "uncoded"
