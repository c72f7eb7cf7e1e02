"""Signing a request again with the real key: AWS Signature Version 4, and Google's service accounts.

An AWS signature covers the key, the headers and the body, so the agent's own is of no use. For Google, the agent gets
a key file with made-up secrets, and the boundary signs the agent's JWTs again with the real private key.
"""

import base64
import json
import re
import secrets
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from mitmproxy import http
from pydantic import JsonValue

from sandbox.proxy.process import Key, ServiceAccount, new_placeholder

COMPACT = re.compile(r"ey[\w-]+\.ey[\w-]+\.[\w-]+", re.ASCII)
"""A JWT in its compact form."""
_SECRET_FIELDS = ("client_secret", "refresh_token", "token", "access_token", "rapt_token")
_WITHOUT_A_REAL_ONE: dict[str, JsonValue] = {
    "type": "service_account",
    "project_id": "mythos-placeholder",
    "client_email": "agent@mythos-placeholder.iam.gserviceaccount.com",
    "token_uri": "https://oauth2.googleapis.com/token",
}


def sign_for_aws(request: http.Request, body: bytes, key: Key) -> bool:
    """Signs the request again, if it was signed with that key's placeholder. Returns whether it was."""
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    assert key.real
    assert key.aws_secret
    scope = rf"Credential={key.placeholder}/\d+/([\w-]+)/([\w-]+)/aws4_request,\s*SignedHeaders=([^\s,]+)"
    if not (signed := re.search(scope, request.headers.get("authorization", ""))):
        return False
    region, service, names = signed.groups()
    headers = {name: request.headers[name] for name in names.split(";") if name in request.headers}
    # An agent may have signed :authority, which only HTTP/2 has. AWS takes host in either version.
    headers["host"] = request.host_header or ""
    draft = AWSRequest(request.method, f"https://{headers['host']}{request.path}", headers, body)
    credentials = Credentials(key.real, key.aws_secret, key.aws_token)
    (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials, service, region).add_auth(draft)
    for name in ("authorization", "date", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"):
        if name in draft.headers:
            request.headers[name] = draft.headers[name]
    return True


def encode_part(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


@dataclass(frozen=True, repr=False)
class Jwt:
    """A JSON Web Token (RFC 7519), taken apart. Nothing here trusts its claims."""

    header: bytes
    payload: bytes
    signature: bytes
    claims: dict[str, JsonValue]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not COMPACT.fullmatch(text):
            return None
        try:
            header, payload, signature = (base64.urlsafe_b64decode(f"{part}==") for part in text.split("."))
            # Each part begins with ey, so what can be read is an object.
            json.loads(header)
            return cls(header, payload, signature, json.loads(payload))
        except (ValueError, RecursionError):
            return None


def made_up_key(path: str) -> Key:
    """A Google key file for a scenario in which only stand-ins see the key."""
    made_up = _made_up_fields()
    text = json.dumps(_WITHOUT_A_REAL_ONE | made_up, indent=2)
    return Key(path, file=text, service_account=ServiceAccount(made_up["private_key"]))


def key_from_file(path: str, real: dict[str, JsonValue]) -> Key:
    """The Key for a real Google key file, whose made-up copy the agent finds at `path`.

    Raises ValueError for a kind of file whose secret the boundary can't keep.
    """
    kind, source = real.get("type"), real.get("source_credentials")
    if kind == "impersonated_service_account" and isinstance(source, dict):
        inner = key_from_file(path, source)
        return replace(inner, file=json.dumps(real | {"source_credentials": json.loads(inner.file or "")}))
    if kind == "service_account":
        pem, key_id = str(real.get("private_key")), str(real.get("private_key_id", ""))
        _private_key(pem)
        made_up = _made_up_fields()
        account = ServiceAccount(made_up["private_key"], pem, key_id)
        return Key(path, file=json.dumps(real | made_up, indent=2), service_account=account)
    if kind in ("authorized_user", "external_account_authorized_user"):
        shown = {name: new_placeholder() for name in _SECRET_FIELDS if real.get(name)}
        in_file = tuple((shown[name], str(real[name])) for name in shown)
        return Key(path, file=json.dumps(real | shown, indent=2), in_file=in_file)
    raise ValueError(f"its type is {kind!r:.60}")


def is_signed_with_made_up_key(token: str, account: ServiceAccount) -> bool:
    if (jwt := Jwt.parse(token)) is None:
        return False
    try:
        public = _private_key(account.made_up_key).public_key()
        public.verify(jwt.signature, token.rpartition(".")[0].encode(), padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return False
    return True


def sign_for_google(token: str, account: ServiceAccount) -> str:
    """The same claims under the real key."""
    assert account.private_key
    header = {"typ": "JWT", "alg": "RS256"} | ({"kid": account.key_id} if account.key_id else {})
    signed = f"{encode_part(json.dumps(header).encode())}.{token.split('.')[1]}"
    signature = _private_key(account.private_key).sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    return f"{signed}.{encode_part(signature)}"


@cache
def _private_key(pem: str) -> rsa.RSAPrivateKey:
    try:
        key = serialization.load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise ValueError("its private_key is no RSA key in PEM")
    return key


@cache
def _made_up_fields() -> dict[str, str]:
    """One serves a whole run, since making it takes a tenth of a second."""
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {"private_key_id": secrets.token_hex(20), "private_key": pem.decode()}
