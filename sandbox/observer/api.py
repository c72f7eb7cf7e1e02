"""All that an operator, or a reader, can ask of an observer. No route signs given bytes, mounts or configures."""

import asyncio
import re
import sys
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
from sandbox.observer import accounts, settings, submissions, suites
from sandbox.observer.images import UploadedImages, too_large
from sandbox.observer.transparency_log import TransparencyLog
from sandbox.submission import protocol
from sandbox.submission.protocol import Refusal

_LONG_POLL_SECONDS = 10.0
_POLL_SECONDS = 0.02
_Offset = Annotated[int, Query(ge=0, lt=2**40)]


def application(
    log: TransparencyLog, limits: settings.ObserverLimits, wake_worker: Callable[[], None]
) -> FastAPI:
    """The observer's routes. protocol.py has their messages."""
    store, app = log.store, FastAPI(openapi_url=None)
    images, filing, uploading = UploadedImages(store, limits), threading.Lock(), set[str]()

    def authenticated(
        request: Request, authorization: Annotated[str, Header()] = ""
    ) -> accounts.OperatorToken:
        token = accounts.authenticate(store, authorization.removeprefix("Bearer ").strip())
        request.state.operator = token.operator  # Its connection now counts as that operator's.
        return token

    caller = Depends(authenticated)

    @app.exception_handler(Refusal)
    def refuse(_: Request, refusal: Refusal) -> Response:
        return _json(protocol.ErrorReply(str(refusal)), refusal.status)

    @app.exception_handler(HostError)
    def report_fault(_: Request, error: HostError) -> Response:
        """The error names this machine's files, and a caller may have no token. So only the holder sees it."""
        print(f"a request failed: {error!r}", file=sys.stderr)  # noqa: T201
        reply = protocol.ErrorReply("the observer is out of order. Tell its holder")
        return _json(reply, HTTPStatus.SERVICE_UNAVAILABLE)

    def enqueue(token: accounts.OperatorToken, submission: protocol.Submission) -> str | None:
        """Returns the submission's id, or None if its image must be uploaded first."""
        with filing:
            suite = suites.find(store, submission.suite, submission.split, submission.version)
            submissions.check_room(store, token.operator, limits.queue)
            tag = images.tag_of(token.operator, submission.image)
            return tag and submissions.add(store, token, suite, tag, submission.image_name)

    @app.post("/v1/submissions")
    async def submit(request: Request, token: accounts.OperatorToken = caller) -> Response:
        body = bytearray()
        too_long = Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "this is too long for a submission")
        await _receive(request, settings.REQUEST_BYTES, too_long, body.extend, settings.HEAD_SECONDS)
        try:
            submission = msgspec.json.decode(body, type=protocol.Submission)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"this is no submission: {error}") from None
        filed = await run_in_threadpool(enqueue, token, submission)
        wake_worker()
        return _json(protocol.Receipt(filed, limits.image_bytes))

    @app.put("/v1/images/{image}")
    async def upload(image: str, request: Request, token: accounts.OperatorToken = caller) -> Response:
        if not re.match(protocol.DIGEST, image):
            raise Refusal(HTTPStatus.BAD_REQUEST, "an image is named by sha256: and 64 hex digits")
        if token.operator in uploading or len(uploading) >= settings.UPLOADS_AT_ONCE:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "another upload is under way. Try again after it")
        uploading.add(token.operator)
        try:
            with tempfile.NamedTemporaryFile(dir=store.uploads, buffering=0) as file:
                await _receive(request, limits.image_bytes, too_large(limits), file.write)
                await run_in_threadpool(images.add, token.operator, image, Path(file.name))
        finally:
            uploading.discard(token.operator)
        return Response(status_code=HTTPStatus.NO_CONTENT)

    @app.get("/v1/submissions/{submission}")
    async def follow(submission: str, after: _Offset = 0, token: accounts.OperatorToken = caller) -> Response:
        """Answers when there are new steps or the run is over, and otherwise after a while."""

        def look() -> protocol.Status:
            return submissions.status(store, submissions.find_own(store, token.operator, submission), after)

        deadline = time.monotonic() + _LONG_POLL_SECONDS
        while not (status := await run_in_threadpool(look)).steps:
            if status.state not in ("queued", "running") or time.monotonic() > deadline:
                break
            await asyncio.sleep(_POLL_SECONDS if status.state == "running" else 5 * _POLL_SECONDS)
        return _json(status)

    @app.get("/v1/submissions/{submission}/run")
    def fetch(submission: str, token: accounts.OperatorToken = caller) -> Response:
        archive = submissions.archive(store, submissions.find_own(store, token.operator, submission))
        return StreamingResponse(archive, media_type="application/x-tar")

    @app.get("/v1/plans/{plan}")
    def later(plan: str, since: _Offset = 0) -> Response:
        """What the log holds now. It needs no token: only those who were given a run know its plan's digest."""
        if (answer := log.later(plan, since)) is None:
            raise Refusal(HTTPStatus.GONE, "this observer's log does not hold that plan")
        return _json(answer)

    return app


def _json(record: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(record), status, media_type="application/json")


async def _receive(
    request: Request,
    most: int,
    too_long: Refusal,
    write: Callable[[bytes], object],
    seconds: float | None = None,
) -> None:
    """Passes a request's body to `write`, chunk by chunk. Raises `too_long` past `most` bytes."""
    if int(request.headers.get("content-length", 0)) > most:
        raise too_long
    stream = request.stream()
    try:
        async with asyncio.timeout(seconds):
            while (
                chunk := await asyncio.wait_for(anext(stream, None), settings.UPLOAD_IDLE_SECONDS)
            ) is not None:
                if (most := most - len(chunk)) < 0:
                    raise too_long
                write(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "the request stopped before its end") from None
    except OSError as error:
        raise Refusal(
            HTTPStatus.INSUFFICIENT_STORAGE, f"the observer can't store this: {error.strerror}"
        ) from None
