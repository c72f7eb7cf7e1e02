"""Copies of a sealed run that lack chosen files, with their salts, and still verify."""

import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from sandbox.errors import InputError
from sandbox.evidence import patches
from sandbox.evidence.output_folders import make_private, new_folder
from sandbox.evidence.reader import Run, Withheld
from sandbox.evidence.search import Strings, Unsearchable
from sandbox.recompute.sealed_run import SealedRun, open_sealed
from sandbox.verifier import layout, manifest


def content(sealed: SealedRun) -> set[str]:
    """Every file that can be withheld, and is still there: cases, trials, the result and the report."""
    return sealed.digests.keys() - layout.NEVER_WITHHELD - sealed.run.withheld


def bodies(sealed: SealedRun) -> set[str]:
    return set(filter(layout.is_body, content(sealed)))


def of_trials(sealed: SealedRun, numbers: Collection[int]) -> set[str]:
    total = sum(case.trials for case in sealed.run.plan.cases)
    if unknown := [number for number in numbers if not 1 <= number <= total]:
        raise InputError(f"--trial {unknown[0]}: this run's trials are 1 to {total}")
    return {name for name in content(sealed) if layout.trial_of(name) in numbers}


def holding(sealed: SealedRun, strings: Strings) -> set[str]:
    """The files and reviews that hold one of the strings, or that can't be searched to their end.

    A patch is searched as the whole body that it stands for. Without its base it can't be, so it goes with that.
    """
    folder = sealed.run.folder

    def may_hold(name: str) -> bool:
        try:
            return strings.first_in(folder, name, sealed.run.bodies) is not None
        except (Unsearchable, Withheld):
            return True

    found: set[str] = set()
    names = content(sealed).union(filter(layout.is_review, folder.names))
    for name, base in patches.bases_first(names, folder.read):
        if base in found or may_hold(name):
            found.add(name)
    return found


def withhold(
    sealed: SealedRun, names: Iterable[str], out: Path, absent: Strings | None = None
) -> frozenset[str]:
    """Makes the copy, in a new folder, and returns all that it lacks. On any failure there is no copy."""
    chosen = set(names)
    others = chosen - content(sealed) - sealed.withheld
    if kept := [name for name in others if not layout.is_review(name)]:
        raise InputError(f"{min(kept)} can't be withheld")
    # The copy gets its name only once it is known to lack what it must.
    with new_folder(out), tempfile.TemporaryDirectory(dir=out.parent, prefix=".redacting-") as scratch:
        (draft := Path(scratch, "run")).mkdir()
        make_private(draft)
        withheld = copy_without(sealed, chosen, draft)
        copy = open_sealed(draft).run
        if absent:
            _assert_absent(copy, absent)
        draft.rename(out)
    return withheld


def copy_without(sealed: SealedRun, chosen: set[str], draft: Path) -> frozenset[str]:
    """Copies the run into `draft` without the chosen files, and returns all that the copy lacks.

    The result and the report repeat what cases and trials hold, so they go whenever anything does.
    """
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


def _assert_absent(copy: Run, strings: Strings) -> None:
    for name, _ in patches.bases_first(copy.folder.names, copy.folder.read):
        if place := strings.first_in(copy.folder, name, copy.bodies):
            fixed = name in layout.NEVER_WITHHELD or name in layout.OUTSIDE_MANIFEST
            remedy = "That file can't be withheld" if fixed else "Give the same strings to --holding"
            raise InputError(f"the string at {place} is still in {name}, so no copy was made. {remedy}")
