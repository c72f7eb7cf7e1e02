"""`sandbox.verify` and `sandbox.load_run`: from a run's folder or archive to its result, with no Docker and no root."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.api.arguments import StrPath, optional_path, path_text
from sandbox.errors import HostError, InputError

if TYPE_CHECKING:
    from sandbox.recompute.verify import VerifiedRun
    from sandbox.results import Result
    from sandbox.verifier.folder import Folder
    from sandbox.verifier.transparency_log import Later
    from sandbox.verifier.trust import TrustedObserver

_log = logging.getLogger(__name__)


def verify(path: StrPath, *, trust: StrPath | None = None, online: bool | None = None) -> "Result":
    """Takes every step of `mythos-sandbox verify`, and returns the recomputed result, passed or not.

    `path` is the run's folder, or a .zip or .tar.gz of it.

    `trust` is the path of your trust file. Without it the grade is G2 at best. If that file has the observer's `url`,
    the observer is asked for its log as it is now. `online=True` requires an answer, and `online=False` asks nothing.

    Raises InvalidEvidence if the run is not what was sealed, InputError if the run or the trust file can't be used,
    and HostError if a required answer does not come.
    """
    from sandbox.evidence.archives import folder_of

    with folder_of(Path(path_text(path))) as run:
        return verify_run(run, optional_path(trust), online).result


def load_run(path: StrPath) -> "Result":
    """Returns the result that a run stores, as `sandbox.run` returned it, without judging the events again.

    The seal is checked, so this raises InvalidEvidence if a file has changed since. But anyone can seal a result with
    a key of their own: use this for your own runs, and `verify` for those of others. The grade is never G1.

    Raises InputError if the folder is not a run, or is a redacted copy, which stores no result.
    """
    from msgspec.structs import replace

    from sandbox.evidence.archives import folder_of
    from sandbox.recompute.stored_result import read_stored_result
    from sandbox.verifier.verify import check_seal

    with folder_of(given := Path(path_text(path))) as run:
        if (sealed := check_seal(run)).withheld:
            raise InputError(f"{given} is a copy from which the result is withheld. Use sandbox.verify on it")
        return replace(read_stored_result(sealed), run=str(given))


def verify_run(
    run: "Path | Folder",
    trust_file: Path | None = None,
    online: bool | None = False,
    warn: Callable[[str], None] = _log.warning,
) -> "VerifiedRun":
    """`verify`, for commands that go on to read the evidence. `warn` is told if the observer does not answer."""
    from sandbox.recompute.verify import open_run

    if trust_file is None:
        if online:
            raise InputError("--online needs --trust, which names the observer")
        return open_run(run)

    from sandbox.config.trust import read_trust

    ask = None if online is False else partial(_ask_observer, trust_file, bool(online), warn)
    return open_run(run, read_trust(trust_file), ask)


def _ask_observer(
    trust_file: Path,
    required: bool,
    warn: Callable[[str], None],
    observer: "TrustedObserver",
    plan_digest: str,
    log_size: int,
) -> "Later | None":
    if observer.url is None:
        if required:
            raise InputError(f"--online: {trust_file} has no `url` for {observer.name}. Add it")
        return None

    from sandbox.config.load import beside
    from sandbox.submission.client import ObserverClient

    try:
        ca = beside(trust_file.parent, observer.ca) if observer.ca else None
        return ObserverClient(observer.url, ca).later(plan_digest, log_size)
    except HostError as error:
        if required:
            raise
        warn(str(error))
        return None
