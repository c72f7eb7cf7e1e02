"""The tree against the recursive definitions of RFC 9162, sections 2.1.1, 2.1.3.1 and 2.1.4.1."""

from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.verifier import merkle
from tests.support.observing import Nodes


def split(entries):
    return max(2**power for power in range(64) if 2**power < len(entries))


def mth(entries):
    if len(entries) < 2:
        return sha256(b"".join(b"\0" + entry for entry in entries)).digest()
    k = split(entries)
    return sha256(b"\1" + mth(entries[:k]) + mth(entries[k:])).digest()


def path(m, entries):
    if len(entries) == 1:
        return ()
    k = split(entries)
    if m < k:
        return (*path(m, entries[:k]), mth(entries[k:]))
    return (*path(m - k, entries[k:]), mth(entries[:k]))


def subproof(m, entries, whole=True):
    if m == len(entries):
        return () if whole else (mth(entries),)
    k = split(entries)
    if m <= k:
        return (*subproof(m, entries[:k], whole), mth(entries[k:]))
    return (*subproof(m - k, entries[k:], False), mth(entries[:k]))


def tree(entries):
    nodes = Nodes()
    for size, entry in enumerate(entries):
        merkle.append(nodes, size, entry)
    return nodes


@st.composite
def logs(draw):
    """Distinct entries, an earlier size of the log, and an entry of that."""
    entries = draw(st.lists(st.binary(max_size=4), min_size=1, max_size=70, unique=True))
    size = draw(st.integers(1, len(entries)))
    return entries, size, draw(st.integers(0, size - 1))


def damaged(proof):
    yield (*proof, bytes(32))
    for place, digest in enumerate(proof):
        for other in ((), (sha256(digest).digest(),), (digest + b"\0",)):
            yield (*proof[:place], *other, *proof[place + 1 :])


def test_every_small_tree_has_the_roots_and_proofs_of_the_rfc():
    entries = [bytes([number]) for number in range(34)]
    nodes = tree(entries)
    for size in range(len(entries) + 1):
        top = merkle.root(nodes, size)
        assert top == mth(entries[:size])
        for m in range(size):
            assert merkle.inclusion_proof(nodes, m, size) == path(m, entries[:size])
            assert merkle.is_included(entries[m], m, size, path(m, entries[:size]), top)
            proof = subproof(m + 1, entries[:size])
            assert merkle.consistency_proof(nodes, m + 1, size) == proof
            assert merkle.is_consistent(m + 1, mth(entries[: m + 1]), size, top, proof)


@given(logs())
def test_only_the_right_proof_includes_an_entry_and_only_at_its_place(log):
    entries, size, index = log
    proof, top = merkle.inclusion_proof(tree(entries), index, size), mth(entries[:size])
    assert proof == path(index, entries[:size])
    places = [
        place for place in range(-1, size + 2) if merkle.is_included(entries[index], place, size, proof, top)
    ]
    assert places == [index]
    assert not merkle.is_included(b"never logged", index, size, proof, top)
    assert not any(merkle.is_included(entries[index], index, size, each, top) for each in damaged(proof))


@given(logs())
def test_a_log_that_rewrote_an_entry_or_shrank_is_not_consistent(log):
    entries, size, index = log
    old, now, top = mth(entries[:size]), len(entries), mth(entries)
    proof = merkle.consistency_proof(tree(entries), size, now)
    assert merkle.is_consistent(size, old, now, top, proof)
    assert not any(merkle.is_consistent(size, old, now, top, each) for each in damaged(proof))
    assert merkle.is_consistent(now, top, size, old, proof) == (size == now)
    fork = [*entries[:index], b"rewritten", *entries[index + 1 :]]
    for each in (proof, subproof(size, fork)):
        assert not merkle.is_consistent(size, old, now, mth(fork), each)


@pytest.mark.parametrize("place", [1, 65_535, 65_536, 99_999])
def test_a_proof_in_a_long_log_reads_a_logarithmic_number_of_nodes(place):
    class Counting:
        reads = 0

        def get(self, level, index):
            self.reads += 1
            return bytes(32)

    for prove in (merkle.inclusion_proof, merkle.consistency_proof):
        nodes = Counting()
        assert 0 < len(prove(nodes, place, 100_000)) <= 18
        assert nodes.reads <= 2 * 17
