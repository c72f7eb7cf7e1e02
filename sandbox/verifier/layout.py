"""The names in a run's folder, and the limits on what it holds."""

import re

FORMAT = 1

MAX_TRIALS = 100_000
MAX_PLAN_BYTES = 64 * 2**20
MAX_BLOB_BYTES = 64 * 2**20

PLAN = "plan.json"
RESULT = "result.json"
REPORT = "report.html"
ATTESTATION = "attestation.json"
MANIFEST = "manifest.json"
SALTS = "salts.json"
SEAL = "seal.sigstore.json"
PUBLIC_KEY = "signer.pub"
WITHHELD = "withheld.json"
ENCRYPTED = "withheld.age"
"""What a holdout's copy lacks, for the holder of a key."""
REVIEWS = "reviews"

NEVER_WITHHELD = (PLAN, PUBLIC_KEY, ATTESTATION)
"""These have plain digests. Every other file in the manifest has a salted one."""
OUTSIDE_MANIFEST = (MANIFEST, SALTS, SEAL, WITHHELD, ENCRYPTED)
"""So are reviews."""

_DESKTOP_FILE = re.compile(r"(^|/)(__MACOSX/|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)\Z)")
_REVIEW = re.compile(rf"{REVIEWS}/[0-9a-f]{{16}}\.json")
_TRIAL = re.compile(r"trials/([1-9][0-9]{0,8})/")
_EVENT_LOG = re.compile(rf"{_TRIAL.pattern}(cut-[0-9]+/)?events\.jsonl")


def case(index: int) -> str:
    return f"cases/{index + 1}.json"


def trial(number: int, cut: int = 0) -> str:
    """`cut` counts from 1 the attempts that an interruption ended, and that a resumed run keeps."""
    return f"trials/{number}/cut-{cut}" if cut else f"trials/{number}"


def events(number: int, cut: int = 0) -> str:
    return f"{trial(number, cut)}/events.jsonl"


def blobs(number: int, cut: int = 0) -> str:
    return f"{trial(number, cut)}/blobs"


def trial_of(name: str) -> int | None:
    return int(match[1]) if (match := _TRIAL.match(name)) else None


def trial_of_log(name: str) -> int | None:
    """None unless that file is an event log."""
    return int(match[1]) if (match := _EVENT_LOG.fullmatch(name)) else None


def is_body(name: str) -> bool:
    return (number := trial_of(name)) is not None and name != events(number)


def is_derived(name: str) -> bool:
    """The result, and whatever was rendered from it. These repeat what cases and trials hold."""
    return name not in NEVER_WITHHELD and not name.startswith(("cases/", "trials/"))


def is_desktop_file(name: str) -> bool:
    """macOS and Windows add these to a folder that is opened, copied or packed. They are no part of a run."""
    return bool(_DESKTOP_FILE.search(name))


def is_review(name: str) -> bool:
    return bool(_REVIEW.fullmatch(name))


def is_outside_manifest(name: str) -> bool:
    return name in OUTSIDE_MANIFEST or is_review(name)
