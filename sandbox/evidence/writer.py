"""Making a run's folder, from its plan to its seal."""

import io
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox import __version__
from sandbox.config.envelope import Envelope, PlannedLane
from sandbox.config.fields import Dimension
from sandbox.config.paths import path_as_text
from sandbox.config.plan import REVISION, Case, Image, Plan, PlannedCase
from sandbox.evidence.output_folders import OutputFolder
from sandbox.verifier import layout, manifest
from sandbox.verifier.folder import Folder

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

    from sandbox.evidence.reader import Run


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def default_folder(run_id: str) -> Path:
    return Path("runs", run_id)


class RunWriter:
    """Call `add_case` for each case, then `add_plan`, and `seal` once the trials have written their folders."""

    def __init__(self, run_id: str, path: Path | None) -> None:
        self.output = OutputFolder(path or default_folder(run_id))
        self.path = self.output.path
        self._id = run_id
        self._salts: dict[str, bytes] = {}
        self._cases: list[PlannedCase] = []
        self._dimensions: list[Dimension] = []
        self._scripted = False

    def add_case(
        self, case: Case, file: Path | None, trials: int, workspace_digest: str | None = None
    ) -> None:
        """With no file, as for a holdout, the plan has only a salted digest. The lane's covers the workspace."""
        name = layout.case(len(self._cases))
        content = case.model_dump_json(exclude_unset=True, indent=1).encode()
        (self.path / name).write_bytes(content)
        self._salts[name] = secrets.token_bytes(manifest.SALT_BYTES)
        planned = PlannedCase(
            name="" if file is None else case.scenario.name,
            file="" if file is None else path_as_text(file),
            digest=manifest.salted_digest(io.BytesIO(content), self._salts[name]),
            workspace_digest=None if file is None else workspace_digest,
            trials=trials,
            enforced=case.scenario.enforce,
        )
        self._cases.append(planned)
        self._dimensions.append(case.scenario.dimension)
        self._scripted |= any(model.script for model in case.scenario.model)

    def add_plan(
        self,
        image: Image,
        method: int,
        thresholds: Mapping[Dimension, float],
        imported_from: str | None = None,
        assessment: Envelope | None = None,
        lane: PlannedLane | None = None,
        images: Sequence[Image] = (),
    ) -> str:
        """Stores the plan of the cases added so far, and returns its digest."""
        plan = Plan(
            id=self._id,
            created=datetime.now(UTC).replace(microsecond=0),
            tool=f"mythos-sandbox {__version__}",
            method=method,
            imported_from=imported_from,
            image=image,
            images=tuple(images),
            cases=tuple(self._cases),
            thresholds={dimension: thresholds.get(dimension, 1.0) for dimension in self._dimensions},
            assessment=assessment,
            lane=lane,
            digests_instructions=True,
            reads_commands=True,
            revision=REVISION,
        )
        content = plan.model_dump_json(indent=1).encode()
        return self._store_plan(content)

    def continue_from(self, run: "Run", salts: Mapping[str, bytes]) -> str:
        """Takes over an interrupted run's cases and plan, and returns the plan's digest."""
        for name in map(layout.case, range(len(run.cases))):
            self.add_file(name, run.folder.read(name))
            self._salts[name] = salts[name]
        self._scripted = any(model.script for case in run.cases for model in case.scenario.model)
        return self._store_plan(run.folder.read(layout.PLAN))

    def _store_plan(self, content: bytes) -> str:
        """Stores the cases' salts too, without which a killed run could not be resumed."""
        (self.path / layout.SALTS).write_bytes(manifest.canonical(self._salts))
        (self.path / layout.PLAN).write_bytes(content)
        return manifest.salted_digest(io.BytesIO(content), b"")

    def add_file(self, name: str, content: bytes) -> None:
        """Writes the whole file, or none of it."""
        file = (self.path / name).open("xb")
        try:
            with file:
                file.write(content)
        except OSError:
            (self.path / name).unlink()
            raise

    def trial_digest(self, number: int) -> str:
        """The digest of a finished trial, for an observer's log. Its files keep these salts in the manifest."""
        from sandbox.verifier.transparency_log import trial_digests

        folder, files = Folder(self.path / layout.trial(number)), {}
        for inner in folder.names:
            name = f"{layout.trial(number)}/{inner}"
            salt = self._salts.setdefault(name, secrets.token_bytes(manifest.SALT_BYTES))
            with folder.open(inner) as file:
                files[name] = manifest.salted_digest(file, salt)
        return trial_digests(files).get(number, "")

    def seal(self, image: Image, result: object, summary: object, signer: "Signer") -> None:
        from sandbox.verifier import seal

        (self.path / layout.RESULT).write_bytes(manifest.canonical(result))
        (self.path / layout.PUBLIC_KEY).write_text(signer.public_key.keyval["public"])
        folder = Folder(self.path)
        for name in folder.names.difference(layout.NEVER_WITHHELD, layout.OUTSIDE_MANIFEST, self._salts):
            self._salts[name] = secrets.token_bytes(manifest.SALT_BYTES)
        listing = manifest.canonical(manifest.describe(folder, self._salts))
        (self.path / layout.SALTS).write_bytes(manifest.canonical(self._salts))
        (self.path / layout.MANIFEST).write_bytes(listing)
        subjects = (seal.manifest_subject(listing), seal.image_subject(image.name, image.digest))
        (self.path / layout.SEAL).write_bytes(seal.sign(subjects, summary, signer, scripted=self._scripted))
