"""An observer's no, which the operator gets to read."""

from http import HTTPStatus

from sandbox.errors import InputError


class Refusal(InputError):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status
