"""An observer's signing key, the keys that it had before, and a trust file that lists them."""

import json

from securesystemslib.signer import Signer

from sandbox.errors import InputError
from sandbox.evidence import entries, keys
from sandbox.observer import operators
from sandbox.observer.store import Store


def signer_of(store: Store, reference: str | None) -> Signer:
    if reference is None:
        keys.create_key(path := store.keys / "signing-key.pem")
    return keys.load_signer(reference or str(path))


def take_into_use(store: Store, signer: Signer) -> None:
    """Starting with another key is a rotation."""
    fingerprint, moment = signer.public_key.keyid, entries.now().isoformat()
    with store.writing() as database:
        if database.execute(
            "SELECT 1 FROM keys WHERE fingerprint = ? AND until NOT NULL", (fingerprint,)
        ).fetchone():
            raise InputError(
                f"the key {fingerprint} was rotated out, and readers no longer accept it. Give --key the newer one"
            )
        database.execute(
            "UPDATE keys SET until = ? WHERE until IS NULL AND fingerprint != ?", (moment, fingerprint)
        )
        database.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, NULL)", (fingerprint, moment))


def trust_file(store: Store, name: str, url: str | None) -> str:
    with store.reading() as database:
        rows = database.execute("SELECT fingerprint, since, until FROM keys ORDER BY since").fetchall()
    if not rows:
        raise InputError("this observer has no key yet. Start it once, with: mythos-sandbox serve")
    names = sorted({agent.operator for agent in operators.agents(store)})
    lines = [
        "version: 1",
        "observers:",
        f"  - name: {json.dumps(name)}",
        *[f"    url: {json.dumps(url)}"] * bool(url),
        "    keys:",
    ]
    for fingerprint, since, until in rows:
        lines.append(
            f'      - {{fingerprint: "{fingerprint}", from: "{since}"{f', until: "{until}"' * bool(until)}}}'
        )
    lines += [
        "    # Keep only the operators that you know to have no hold on this observer.",
        f"    independent_of: {json.dumps(names)}",
    ]
    return "\n".join(lines)
