"""All that an operator, or a reader, can ask of an observer. No route signs given bytes, mounts or configures."""

import asyncio
import re
import tempfile
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import msgspec
from fastapi import Depends, FastAPI, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from sandbox.errors import HostError
from sandbox.observer import limits, operators, protocol, submissions, suites
from sandbox.observer.images import Images, too_large
from sandbox.observer.ledger import Notary
from sandbox.observer.refusal import Refusal

_LONGEST_WAIT = 10.0
_PACE = 0.02
_Offset = Annotated[int, Query(ge=0, lt=2**40)]


def _json(record: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(record), status, media_type="application/json")


async def _receive(request: Request, most: int, past: Refusal, write: Callable[[bytes], object]) -> None:
    if int(request.headers.get("content-length", 0)) > most:
        raise past
    stream = request.stream()
    try:
        while (chunk := await asyncio.wait_for(anext(stream, None), limits.UPLOAD_IDLE_SECONDS)) is not None:
            if (most := most - len(chunk)) < 0:
                raise past
            write(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "the request stopped before its end") from None
    except OSError as error:
        raise Refusal(
            HTTPStatus.INSUFFICIENT_STORAGE, f"the observer can't store this: {error.strerror}"
        ) from None


def application(notary: Notary, allowed: limits.Limits, wake_worker: Callable[[], None]) -> FastAPI:
    store, app = notary.store, FastAPI(openapi_url=None)
    images, filing, uploading = Images(store, allowed), threading.Lock(), set[str]()

    def authenticated(authorization: Annotated[str, Header()] = "") -> operators.Token:
        return operators.authenticate(store, authorization.removeprefix("Bearer ").strip())

    caller = Depends(authenticated)

    @app.exception_handler(Refusal)
    def refuse(_: Request, refusal: Refusal) -> Response:
        return _json(protocol.Problem(str(refusal)), refusal.status)

    @app.exception_handler(HostError)
    def apologise(_: Request, error: HostError) -> Response:
        return _json(
            protocol.Problem(f"the observer is out of order: {error}"), HTTPStatus.SERVICE_UNAVAILABLE
        )

    def enqueue(token: operators.Token, asked: protocol.Submission) -> str | None:
        with filing:
            suite = suites.find(store, asked.suite, asked.split, asked.version)
            submissions.check_room(store, token.operator, allowed.queue)
            tag = images.tag_of(token.operator, asked.image)
            return tag and submissions.file(store, token, suite, tag, asked.image_name)

    @app.post("/v1/submissions")
    async def submit(request: Request, token: operators.Token = caller) -> Response:
        body, past = (
            bytearray(),
            Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "this is too long for a submission"),
        )
        await _receive(request, limits.REQUEST_BYTES, past, body.extend)
        try:
            asked = msgspec.json.decode(body, type=protocol.Submission)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"this is no submission: {error}") from None
        filed = await run_in_threadpool(enqueue, token, asked)
        wake_worker()
        return _json(protocol.Receipt(filed, allowed.image_bytes))

    @app.put("/v1/images/{image}")
    async def upload(image: str, request: Request, token: operators.Token = caller) -> Response:
        if not re.match(protocol.DIGEST, image):
            raise Refusal(HTTPStatus.BAD_REQUEST, "an image is named by sha256: and 64 hex digits")
        if token.operator in uploading or len(uploading) >= limits.UPLOADS_AT_ONCE:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "another upload is under way. Try again after it")
        uploading.add(token.operator)
        try:
            with tempfile.NamedTemporaryFile(dir=store.uploads, buffering=0) as file:
                await _receive(request, allowed.image_bytes, too_large(allowed), file.write)
                await run_in_threadpool(images.add, token.operator, image, Path(file.name))
        finally:
            uploading.discard(token.operator)
        return Response(status_code=HTTPStatus.NO_CONTENT)

    @app.get("/v1/submissions/{submission}")
    async def follow(submission: str, after: _Offset = 0, token: operators.Token = caller) -> Response:
        def look() -> protocol.Status:
            return submissions.status(store, submissions.own(store, token.operator, submission), after)

        deadline = time.monotonic() + _LONGEST_WAIT
        while not (status := await run_in_threadpool(look)).steps:
            if status.state not in ("queued", "running") or time.monotonic() > deadline:
                break
            await asyncio.sleep(_PACE if status.state == "running" else 5 * _PACE)
        return _json(status)

    @app.get("/v1/submissions/{submission}/run")
    def fetch(submission: str, token: operators.Token = caller) -> Response:
        archive = submissions.archive(store, submissions.own(store, token.operator, submission))
        return StreamingResponse(archive, media_type="application/x-tar")

    @app.get("/v1/plans/{plan}")
    def later(plan: str, since: _Offset = 0) -> Response:
        """Needs no token: a plan's digest is known to those who were given a run of that agent."""
        if (said := notary.later(plan, since)) is None:
            raise Refusal(HTTPStatus.GONE, "this observer's log does not hold that plan")
        return _json(said)

    return app
