"""Where an export goes. It arrives whole or not at all, and never inside the run."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from sandbox.errors import InputError

_STANDARD_OUTPUT = ("-", "/dev/stdout")


class Destination:
    def __init__(self, path: Path | None, run: Path) -> None:
        self._path = path = None if str(path) in _STANDARD_OUTPUT else path
        if path is None:
            return
        places = (Path(os.path.realpath(path)), Path(os.path.realpath(path.parent)))
        folders = (folder for place in places for folder in (place, *place.parents) if folder.exists())
        if run.exists() and any(map(run.samefile, folders)):
            raise InputError(
                f"-o {path} is inside the run, whose seal it would break. Name a file outside it"
            )
        if path.is_dir():
            raise InputError(f"-o {path} is a folder. Name a file")
        if not path.parent.is_dir():
            raise InputError(f"-o {path}: there is no folder {path.parent}. Create it first")

    @property
    def is_terminal(self) -> bool:
        if self._path is None:
            return sys.stdout.isatty()
        if not self._path.is_char_device():
            return False
        with self._path.open("wb") as device:
            return device.isatty()

    def open(self) -> AbstractContextManager[BinaryIO]:
        if self._path is None or (self._path.exists() and not self._path.is_file()):
            return _spooled(self._path)
        return _replacing(self._path)


@contextmanager
def _spooled(pipe: Path | None) -> Iterator[BinaryIO]:
    """What went down a pipe can't be taken back, so nothing does until all is written."""
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if pipe:
            with pipe.open("wb") as file:
                shutil.copyfileobj(spool, file)
        else:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A rename also spares a file of the run to which the path is a hard link."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise InputError(f"-o {path}: {error.strerror}. Nothing was written") from None
    finally:
        if draft.exists():
            draft.unlink()
