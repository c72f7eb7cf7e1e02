"""Checking a run, which is hostile input until each step has passed.

1. The signature and the types are right.
2. Every file matches the manifest.
3. The seal names the plan's image, and the plan names the stored scenarios and trials.
4. The result recomputes from the events. Missing trials and silent sensors come out of this as gaps.

A step that fails raises InvalidEvidence: a bad signature is never a lower grade.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import keys, layout, manifest, seal
from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.judge import METHOD
from sandbox.judge.ladder import judge_run
from sandbox.judge.results import Grade, Result, summary
from sandbox.spec.plan import Plan
from sandbox.verify.plans import check_plan

# A run is judged before it is sealed, so events that can't be judged are not those that this tool sealed.
_INCOHERENT = (
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RecursionError,
)


@dataclass(frozen=True)
class Sealed:
    run: Run
    signer: str
    summary: object


def open_sealed(path: Path) -> Sealed:
    folder = Folder(path)
    if folder.names.isdisjoint([layout.PLAN, layout.MANIFEST, layout.SEAL]):
        raise InputError(f"{path} is not a run. Give the folder that holds {layout.PLAN}")
    if layout.SEAL not in folder.names:
        raise InvalidEvidence(
            f"{layout.SEAL} is missing: it was removed, or the run was killed before its end"
        )

    # 1.
    key = keys.public_key(folder.read(layout.PUBLIC_KEY, keys.MAX_KEY_BYTES))
    statement = seal.signed_statement(folder, key)

    # 2.
    listed = folder.read(layout.MANIFEST, manifest.MAX_LISTING_BYTES)
    if statement.subject[:1] != (seal.manifest_subject(listed),):
        raise InvalidEvidence(f"{layout.MANIFEST} has changed since the run was sealed")
    listing = manifest.read_canonical(folder, layout.MANIFEST, manifest.Manifest)
    manifest.check_files(folder, listing)

    # 3.
    run = Run(folder)
    if statement.subject[1:] != (seal.image_subject(run.plan.image),):
        raise InvalidEvidence("the seal names another image than the plan")
    for index, case in enumerate(run.plan.cases):
        if listing.files[layout.case(index)] != case.digest:
            raise InvalidEvidence(f"{layout.case(index)} is not the scenario that was planned")
    check_plan(run, statement.predicate.summary)
    return Sealed(run, key.keyid, statement.predicate.summary)


def grade_of(plan: Plan) -> Grade:
    """G2 is what this tool observed, and sealed with a key that the operator controls. G3 it was only told."""
    return "G2" if plan.imported_from is None else "G3"


@contextmanager
def judging(plan: Plan) -> Iterator[None]:
    """For judging sealed events, which anyone with a key could have written."""
    if plan.method > METHOD:
        raise InputError(
            f"this run was judged by version {plan.method} of the method. Upgrade mythos-sandbox"
        )
    try:
        yield
    except _INCOHERENT as error:
        raise InvalidEvidence(f"the events contradict each other, or refer to nothing ({error!r})") from error


def recompute(sealed: Sealed) -> Result:
    # 4.
    run = sealed.run
    with judging(run.plan):
        result = judge_run(run, grade_of(run.plan))
    if run.plan.method < METHOD:
        note = f"Sealed under version {run.plan.method} of the method, and judged anew by version {METHOD}."
        return msgspec.structs.replace(result, notes=(note, *result.notes))
    if not run.folder.holds(layout.RESULT, manifest.canonical(result)) or summary(result) != sealed.summary:
        raise InvalidEvidence("the sealed result is not the one that the events give")
    return result
