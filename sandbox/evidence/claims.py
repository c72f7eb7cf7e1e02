"""Taking a folder for a run, and giving it back."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from sandbox.errors import InputError

_BALLAST_BYTES = 32 * 2**20


def hand_to_caller(paths: Iterable[Path]) -> None:
    """What is written under sudo should belong to the user who asked for it."""
    for path in paths if "SUDO_UID" in os.environ else ():
        os.chown(
            path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)), follow_symlinks=False
        )


class Claim:
    def __init__(self, path: Path) -> None:
        """The folder must be new or empty."""
        self.path = path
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

    def hand_to_caller(self) -> None:
        hand_to_caller(chain(self._made, self.path.rglob("*")))

    @contextmanager
    def room_to_seal(self) -> Iterator[None]:
        """Holds some of the disk back while trials run, so that a run which fills it can still be sealed."""
        with tempfile.TemporaryFile(dir=self.path) as ballast:
            os.posix_fallocate(
                ballast.fileno(), 0, min(_BALLAST_BYTES, shutil.disk_usage(self.path).free // 2 + 1)
            )
            yield

    def discard(self) -> None:
        """Leaves things as they were found, for a run in which no agent started or an import that failed."""
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for folder in self._made:
            if not any(folder.iterdir()):
                folder.rmdir()
