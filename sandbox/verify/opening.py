"""From a folder, which is hostile input, to a run that is as its signer sealed it."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import keys, layout, manifest, seal
from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.verify.plans import check_plan
from sandbox.verify.summaries import Summary, read_summary


@dataclass(frozen=True)
class Signed:
    folder: Folder
    signer: str
    """The fingerprint of the key."""
    statement: seal.Statement


@dataclass(frozen=True)
class Sealed:
    run: Run
    signer: str
    statement: seal.Statement
    summary: Summary
    digests: dict[str, str]
    """The manifest, which lists withheld files too."""

    @property
    def digest(self) -> str:
        """Names this seal. It is the same for a run and its redacted copies."""
        return sha256(manifest.canonical([self.signer, self.statement])).hexdigest()


def check_signature(path: Path) -> Signed:
    folder = Folder(path)
    if folder.names.isdisjoint([layout.PLAN, layout.MANIFEST, layout.SEAL]):
        raise InputError(f"{path} is not a run. Give the folder that holds {layout.PLAN}")
    if layout.SEAL not in folder.names:
        raise InvalidEvidence(
            f"{layout.SEAL} is missing: it was removed, or the run was killed before its end"
        )
    key = keys.public_key(folder.read(layout.PUBLIC_KEY, keys.MAX_KEY_BYTES))
    return Signed(folder, key.keyid, seal.signed_statement(folder, key))


def check_contents(signed: Signed) -> Sealed:
    """The seal names the manifest and the image, the manifest the files, and the plan its cases and trials."""
    folder, statement = signed.folder, signed.statement
    listed = folder.read(layout.MANIFEST, manifest.MAX_LISTING_BYTES)
    if statement.subject[:1] != (seal.manifest_subject(listed),):
        raise InvalidEvidence(f"{layout.MANIFEST} has changed since the run was sealed")
    listing = manifest.read_canonical(folder, layout.MANIFEST, manifest.Manifest)
    run = Run(folder, manifest.check_files(folder, listing))
    if statement.subject[1:] != (seal.image_subject(run.plan.image),):
        raise InvalidEvidence("the seal names another image than the plan")
    for index, case in enumerate(run.plan.cases):
        if listing.files.get(layout.case(index)) != case.digest:
            raise InvalidEvidence(f"{layout.case(index)} is not the scenario that was planned")
    summary = read_summary(statement.predicate.summary)
    check_plan(run, len(summary.trials))
    return Sealed(run, signed.signer, statement, summary, listing.files)


def open_sealed(path: Path) -> Sealed:
    return check_contents(check_signature(path))
