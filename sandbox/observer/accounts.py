"""Who may submit. A token stands for one operator and one agent name, both of the holder's choosing."""

import hashlib
import secrets
from dataclasses import dataclass
from http import HTTPStatus

from sandbox.errors import InputError
from sandbox.observer.store import Store, checked_name, now
from sandbox.submission.protocol import Refusal

_TOKENS = "SELECT id, operator, agent, issued, revoked FROM tokens"


@dataclass(frozen=True)
class OperatorToken:
    id: str
    operator: str
    agent: str
    issued: str
    revoked: str | None


@dataclass(frozen=True)
class AgentName:
    operator: str
    name: str
    issued: str
    revoked: str | None


def issue(store: Store, operator: str, agent: str) -> str:
    """Makes a token, and returns its secret, which is stored nowhere. The secret's second part is the token's id."""
    names = checked_name("an operator", operator), checked_name("an agent", agent)
    token_id = secrets.token_hex(4)
    secret = f"mythos_{token_id}_{secrets.token_hex(32)}"
    with store.writing() as database:
        database.execute("INSERT OR IGNORE INTO agents VALUES (?, ?, ?, NULL)", (*names, now()))
        query = "SELECT revoked FROM agents WHERE operator = ? AND name = ?"
        (revoked,) = database.execute(query, names).fetchone()
        if revoked:
            raise InputError(f"{operator}'s agent name {agent} was revoked, and is never issued again")
        database.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, NULL)", (token_id, _digest(secret), *names, now())
        )
    return secret


def authenticate(store: Store, secret: str) -> OperatorToken:
    with store.reading() as database:
        row = database.execute(f"{_TOKENS} WHERE digest = ?", (_digest(secret),)).fetchone()
    if row is None:
        raise Refusal(HTTPStatus.UNAUTHORIZED, "this token is not known. Ask the observer's holder for one")
    if (token := OperatorToken(*row)).revoked:
        raise Refusal(
            HTTPStatus.UNAUTHORIZED, "this token was revoked. Ask the observer's holder for another"
        )
    return token


def revoke_token(store: Store, token_id: str) -> None:
    with store.writing() as database:
        update = "UPDATE tokens SET revoked = coalesce(revoked, ?) WHERE id = ?"
        if not database.execute(update, (now(), token_id)).rowcount:
            raise InputError("no token has that id. See: mythos-sandbox serve token list")


def revoke_agent(store: Store, operator: str, agent: str) -> None:
    """Revokes an agent name and its tokens. Its history stays in the log."""
    values = now(), operator, agent
    with store.writing() as database:
        update = "UPDATE {} SET revoked = coalesce(revoked, ?) WHERE operator = ? AND {} = ?"
        if not database.execute(update.format("agents", "name"), values).rowcount:
            raise InputError(f"{operator} has no agent named {agent}. See: mythos-sandbox serve agent list")
        database.execute(update.format("tokens", "agent"), values)


def tokens(store: Store) -> list[OperatorToken]:
    with store.reading() as database:
        return [OperatorToken(*row) for row in database.execute(f"{_TOKENS} ORDER BY issued")]


def agents(store: Store) -> list[AgentName]:
    with store.reading() as database:
        return [AgentName(*row) for row in database.execute("SELECT * FROM agents ORDER BY operator, name")]


def _digest(secret: str) -> bytes:
    # 256 random bits can't be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()
