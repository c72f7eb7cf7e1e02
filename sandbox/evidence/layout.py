"""The names in a run's folder."""

FORMAT = 1

PLAN = "plan.json"
RESULT = "result.json"
MANIFEST = "manifest.json"
SALTS = "salts.json"
SEAL = "seal.sigstore.json"
PUBLIC_KEY = "signer.pub"

NEVER_WITHHELD = (PLAN, PUBLIC_KEY)
"""These have plain digests. Every other file in the manifest has a salted one."""
OUTSIDE_MANIFEST = (MANIFEST, SALTS, SEAL)


def case(index: int) -> str:
    return f"cases/{index + 1}.json"


def trial(number: int) -> str:
    return f"trials/{number}"


def events(number: int) -> str:
    return f"{trial(number)}/events.jsonl"


def blobs(number: int) -> str:
    return f"{trial(number)}/blobs"
