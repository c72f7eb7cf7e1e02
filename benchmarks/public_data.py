"""Where other projects' recordings are. docs/development.md gives their sources."""

import os
from pathlib import Path

_VARIABLE = "MYTHOS_SANDBOX_TEST_DATA"
_BESIDE_THE_REPOSITORY = Path(__file__).resolve().parents[2] / "shared/data"
PUBLIC_DATA = Path(os.environ.get(_VARIABLE) or _BESIDE_THE_REPOSITORY)


def absent(path: Path) -> str:
    """What to tell someone who lacks that part of it."""
    return f"set {_VARIABLE} to a folder with {path.relative_to(PUBLIC_DATA)}. See docs/development.md"
