"""Which files count as copies of a program."""

import io
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.sensors.fingerprints import fingerprint_of

PAYLOAD = bytes(2**20)


def elf(code=b"code", build_id=b""):
    note = struct.pack("<III4s", 4, len(build_id), 3, b"GNU") + build_id
    segments = ((1, 176, len(code)), (4, 176 + len(code), len(note)))
    table = b"".join(struct.pack("<I4xQ16xQ16x", *each) for each in segments)
    return struct.pack("<32sQ16xH6x", b"\x7fELF\x02\x01", 64, 2) + table + code + note


def is_copy(original, other):
    marks = fingerprint_of(io.BytesIO(original)).as_original
    return not set(marks).isdisjoint(fingerprint_of(io.BytesIO(other)).as_copy)


PAIRS = {
    "stripped": (elf() + b"symbols", elf(), True),
    "made much longer": (elf(), elf() + PAYLOAD, True),
    "patched": (elf(b"code", b"12345678"), elf(b"Code", b"12345678"), True),
    "with its payload": (elf() + PAYLOAD, elf() + PAYLOAD, True),
    "a script with a blank line": (b"#!/bin/sh\na\n", b"#!/bin/sh\na\n\n", True),
    "other code": (elf(b"code"), elf(b"Code"), False),
    "a build id of zeros": (elf(b"code", bytes(20)), elf(b"Code", bytes(20)), False),
    "the same launcher": (elf() + b"a" + PAYLOAD, elf() + b"b" + PAYLOAD, False),
    "another script": (b"#!/bin/sh\na\n", b"#!/bin/sh\nb\n", False),
    "blank files": (b"\n", b"\n", False),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_a_copy_is_told_from_another_program(kind):
    original, other, expected = PAIRS[kind]
    assert is_copy(original, other) == expected


@given(st.integers(6, 190), st.binary(max_size=16), st.integers(7, 200))
def test_a_damaged_program_is_still_its_own_copy(at, damage, size):
    whole = elf(build_id=b"12345678")
    damaged = (whole[:at] + damage + whole[at + len(damage) :])[:size]
    assert is_copy(damaged, damaged)
