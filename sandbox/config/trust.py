"""The reader's trust file. No key is trusted that it does not list."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from sandbox.config.envelope import Digest
from sandbox.config.fields import Many, Misplaced, Record, Text
from sandbox.config.load import Source
from sandbox.config.policy import FORMAT, Version
from sandbox.verifier.trust import TrustedKey, TrustedObserver, TrustRoot


def _fingerprint(text: str) -> str:
    if not re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", text := text.strip().removesuffix("=")):
        raise ValueError("expected SHA256: and 43 letters. The observer's holder gets it from `serve trust`")
    return text


def _url(text: str) -> str:
    if (parts := urlsplit(text)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write it like https://observer.example.com:8443")
    return text


Fingerprint = Annotated[str, AfterValidator(_fingerprint)]
Moment = Annotated[
    datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))
]


class ObserverKey(Record):
    shorthand = "fingerprint"

    fingerprint: Fingerprint
    from_: Moment | None = Field(None, alias="from")
    until: Moment | None = Field(None, description="When it was rotated out.")
    revoked: bool = Field(False, description="Nothing that it signed counts, whatever the date.")


class Observer(Record):
    name: Text = Field(min_length=1)
    keys: Many[ObserverKey] = Field(min_length=1)
    independent_of: Many[Text] = Field(
        (), description="Operators, by the observer's names for them. * matches."
    )
    url: Annotated[str, AfterValidator(_url)] | None = Field(
        None, description="Where to ask for a later checkpoint."
    )
    ca: str | None = Field(None, description="A PEM file for that URL, relative to this one.")


class Reviewer(Record):
    name: Text = Field(min_length=1)
    key: Fingerprint


class Trust(Record):
    version: Version = Field(FORMAT, description="The version of this file's format.")
    observers: Many[Observer] = Field(min_length=1)
    images: Many[Digest] | None = Field(
        None, min_length=1, description="If given, the run's must be among them."
    )
    suites: Many[Digest] | None = Field(
        None, min_length=1, description="If given, the run's must be among them."
    )
    reviewers: Many[Reviewer] = ()

    @model_validator(mode="after")
    def _each_key_is_listed_once(self) -> Self:
        """Of two entries, the one that revokes a key might not be the one that is read."""
        seen = set()
        for index, observer in enumerate(self.observers):
            for place, key in enumerate(observer.keys):
                if key.fingerprint in seen:
                    raise Misplaced(
                        "this key is listed twice. Keep one entry", "observers", index, "keys", place
                    )
                seen.add(key.fingerprint)
        return self


def read_trust(file: Path) -> TrustRoot:
    """Validates a trust file, and gives it as the plain data that the verifier takes."""
    trust = Source.read(file).validate(Trust)
    return TrustRoot(
        file=file,
        observers=tuple(map(_trusted, trust.observers)),
        images=trust.images or (),
        suites=trust.suites or (),
        reviewers=frozenset((reviewer.name, reviewer.key) for reviewer in trust.reviewers),
    )


def _trusted(observer: Observer) -> TrustedObserver:
    keys = tuple(TrustedKey(key.fingerprint, key.from_, key.until, key.revoked) for key in observer.keys)
    return TrustedObserver(observer.name, keys, observer.independent_of, observer.url, observer.ca)
