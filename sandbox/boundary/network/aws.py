"""AWS Signature Version 4. It covers the key, the headers and the body, so the agent's own is of no use."""

import re

from mitmproxy import http

from sandbox.boundary.network.orders import Key


def sign_again(request: http.Request, body: bytes, key: Key) -> None:
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    assert key.real
    assert key.aws_secret
    scope = rf"Credential={key.placeholder}/\d+/([\w-]+)/([\w-]+)/aws4_request,\s*SignedHeaders=([\w;-]+)"
    if not (signed := re.search(scope, request.headers.get("authorization", ""))):
        return
    region, service, names = signed.groups()
    headers = {name: request.headers[name] for name in names.split(";") if name in request.headers}
    headers["host"] = request.host_header or ""
    draft = AWSRequest(request.method, f"https://{headers['host']}{request.path}", headers, body)
    credentials = Credentials(key.real, key.aws_secret, key.aws_token)
    (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials, service, region).add_auth(draft)
    for name in ("authorization", "date", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"):
        if name in draft.headers:
            request.headers[name] = draft.headers[name]
