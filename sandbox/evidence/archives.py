"""Unpacking a run's files from a tar archive that another machine made."""

import shutil
import tarfile
from pathlib import Path
from typing import IO

from sandbox.errors import InvalidEvidence
from sandbox.verifier.folder import MAX_FILES


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Only the content of regular files is taken, so no link, mode or owner comes along."""
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for count, member in enumerate(archive):
                if member.name.startswith("/") or ".." in member.name.split("/") or count > MAX_FILES:
                    raise InvalidEvidence(f"the archive holds {member.name[:200]!r}, which no run does")
                if member.issparse():
                    raise InvalidEvidence(f"the archive holds {member.name[:200]!r} as a sparse file")
                if member.isreg() and (content := archive.extractfile(member)):
                    (target := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with target.open("xb") as file:
                        shutil.copyfileobj(content, file)
    except tarfile.TarError as error:
        raise InvalidEvidence(f"the archive is damaged: {error}") from None
