"""Copies of a sealed run that lack chosen files, with their salts, and still verify."""

import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from sandbox.errors import InputError
from sandbox.evidence import layout, manifest
from sandbox.evidence.folder import Folder
from sandbox.evidence.searching import Strings, Unsearchable
from sandbox.verify.opening import Sealed, open_sealed


def content(sealed: Sealed) -> set[str]:
    """Every file that can be withheld, and is still there: cases, trials, the result and the report."""
    return sealed.digests.keys() - layout.NEVER_WITHHELD - sealed.run.withheld


def bodies(sealed: Sealed) -> set[str]:
    return set(filter(layout.is_body, content(sealed)))


def of_trials(sealed: Sealed, numbers: Collection[int]) -> set[str]:
    total = sum(case.trials for case in sealed.run.plan.cases)
    if unknown := [number for number in numbers if not 1 <= number <= total]:
        raise InputError(f"--trial {unknown[0]}: this run's trials are 1 to {total}")
    return {name for name in content(sealed) if layout.trial_of(name) in numbers}


def holding(sealed: Sealed, strings: Strings) -> set[str]:
    """With those that can't be searched to their end, and reviews too."""
    folder = sealed.run.folder

    def may_hold(name: str) -> bool:
        try:
            return strings.first_in(folder, name) is not None
        except Unsearchable:
            return True

    return set(filter(may_hold, content(sealed).union(filter(layout.is_review, folder.names))))


def withhold(
    sealed: Sealed, names: Iterable[str], out: Path, absent: Strings | None = None
) -> frozenset[str]:
    """Makes the copy, in a new folder, and returns all that it lacks. On any failure there is no copy."""
    chosen, source = set(names), sealed.run.folder
    if (
        kept := {name for name in chosen - content(sealed) if not layout.is_review(name)}
        - sealed.run.withheld
    ):
        raise InputError(f"{min(kept)} can't be withheld")
    if out.resolve().is_relative_to(source.path.resolve()):
        raise InputError(f"{out} is inside the run. Choose another folder")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        out.mkdir()
    except FileExistsError:
        raise InputError(f"{out} already exists, and is never overwritten. Choose another folder") from None
    try:
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".redacting-") as scratch:
            draft = Path(scratch, "run")
            withheld = copy_without(sealed, chosen, draft)
            copy = open_sealed(draft).run.folder
            if absent:
                _assert_absent(copy, absent)
            draft.rename(out)
    except BaseException:
        out.rmdir()
        raise
    return withheld


def copy_without(sealed: Sealed, chosen: set[str], draft: Path) -> frozenset[str]:
    """The result and the report repeat what cases and trials hold, so they go whenever anything does."""
    source, withheld = sealed.run.folder, sealed.run.withheld | (chosen & content(sealed))
    if withheld:
        withheld |= set(filter(layout.is_derived, content(sealed)))
    for name in source.names.difference(withheld, chosen, [layout.SALTS, layout.WITHHELD, layout.ENCRYPTED]):
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        with source.open(name) as original, (draft / name).open("xb") as copy:
            shutil.copyfileobj(original, copy)
    salts = {name: salt for name, salt in manifest.read_salts(source).items() if name not in withheld}
    (draft / layout.SALTS).write_bytes(manifest.canonical(salts))
    if withheld:
        (draft / layout.WITHHELD).write_bytes(manifest.canonical(manifest.Withholding(1, sorted(withheld))))
    return withheld


def _assert_absent(copy: Folder, strings: Strings) -> None:
    for name in sorted(copy.names):
        if place := strings.first_in(copy, name):
            fixed = name in layout.NEVER_WITHHELD or name in layout.OUTSIDE_MANIFEST
            remedy = "That file can't be withheld" if fixed else "Give the same strings to --holding"
            raise InputError(f"the string at {place} is still in {name}, so no copy was made. {remedy}")
