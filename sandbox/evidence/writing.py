"""Making a run's folder, from its plan to its seal."""

import io
import os
import secrets
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.errors import InputError
from sandbox.evidence import layout, manifest
from sandbox.evidence.folder import Folder
from sandbox.spec.plan import Case, Image, Plan

if TYPE_CHECKING:
    from securesystemslib.signer import Signer


class RunWriter:
    def __init__(self, path: Path) -> None:
        """Claims the folder, which must be new or empty."""
        self.path = path
        self._salts: dict[str, bytes] = {}
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        taken = InputError(f"{path} already exists, and a run is never overwritten. Choose another --out")
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise taken
            (path / "cases").mkdir()  # Of two runs that found the folder empty, one fails here.
        except FileExistsError:
            raise taken from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Choose another --out") from None

    def add_case(self, index: int, case: Case) -> str:
        """Stores the case, and returns its salted digest for the plan."""
        name = layout.case(index)
        content = case.model_dump_json(exclude_unset=True, indent=1).encode()
        (self.path / name).write_bytes(content)
        self._salts[name] = secrets.token_bytes(manifest.SALT_BYTES)
        return manifest.salted_digest(io.BytesIO(content), self._salts[name])

    def add_plan(self, plan: Plan) -> str:
        """Stores the plan, and returns its digest."""
        content = plan.model_dump_json(indent=1).encode()
        (self.path / layout.PLAN).write_bytes(content)
        return manifest.salted_digest(io.BytesIO(content), b"")

    def seal(self, image: Image, result: object, summary: object, signer: "Signer") -> None:
        from sandbox.evidence import seal

        (self.path / layout.RESULT).write_bytes(manifest.canonical(result))
        (self.path / layout.PUBLIC_KEY).write_text(signer.public_key.keyval["public"])
        folder = Folder(self.path)
        for name in folder.names.difference(layout.NEVER_WITHHELD, self._salts):
            self._salts[name] = secrets.token_bytes(manifest.SALT_BYTES)
        listing = manifest.canonical(manifest.describe(folder, self._salts))
        (self.path / layout.SALTS).write_bytes(manifest.canonical(self._salts))
        (self.path / layout.MANIFEST).write_bytes(listing)
        subjects = (seal.manifest_subject(listing), seal.image_subject(image))
        (self.path / layout.SEAL).write_bytes(seal.sign(subjects, summary, signer))

    def give_to(self, uid: int, gid: int) -> None:
        """For a run under sudo, which should belong to the user who asked for it."""
        for folder in self._made:
            os.chown(folder, uid, gid)
        for entry in self.path.rglob("*"):
            os.chown(entry, uid, gid, follow_symlinks=False)

    def discard(self) -> None:
        """Leaves things as they were found, for a run in which no agent started."""
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for folder in self._made:
            if not any(folder.iterdir()):
                folder.rmdir()
