"""The Merkle tree of RFC 9162, section 2.1.

Only perfect subtrees are stored: node (level, index) covers 2**level entries from index * 2**level. They never
change, so the tree can be read at any earlier size, and each operation reads a logarithmic number of them.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Protocol

type Proof = tuple[bytes, ...]


class Nodes(Protocol):
    def get(self, level: int, index: int) -> bytes: ...

    def put(self, level: int, index: int, digest: bytes) -> None: ...


def _leaf(content: bytes) -> bytes:
    return sha256(b"\0" + content).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def _middle(start: int, end: int) -> int:
    """Where a range splits: the left part is the largest power of two that leaves something over."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _subtree(nodes: Nodes, start: int, end: int) -> bytes:
    if (width := end - start).bit_count() == 1:
        return nodes.get(width.bit_length() - 1, start // width)
    middle = _middle(start, end)
    return _parent(_subtree(nodes, start, middle), _subtree(nodes, middle, end))


def append(nodes: Nodes, size: int, content: bytes) -> None:
    """Adds an entry. `size` is the number of entries so far, and so this one's index."""
    level, index, digest = 0, size, _leaf(content)
    nodes.put(level, index, digest)
    while index % 2:
        level, index, digest = level + 1, index // 2, _parent(nodes.get(level, index - 1), digest)
        nodes.put(level, index, digest)


def root(nodes: Nodes, size: int) -> bytes:
    return _subtree(nodes, 0, size) if size else sha256().digest()


def _descent(index: int, size: int) -> list[tuple[int, int]]:
    """The range of each sibling on the way from an entry up to the root."""
    start, end, siblings = 0, size, []
    while end - start > 1:
        if index < (middle := _middle(start, end)):
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings[::-1]


def inclusion_proof(nodes: Nodes, index: int, size: int) -> Proof:
    if not 0 <= index < size:
        raise ValueError(f"a log of {size} entries has no entry {index}")
    return tuple(_subtree(nodes, *sibling) for sibling in _descent(index, size))


def is_included(content: bytes, index: int, size: int, proof: Sequence[bytes], root_hash: bytes) -> bool:
    if not 0 <= index < size or not _fits(proof, siblings := _descent(index, size)):
        return False
    digest = _leaf(content)
    for (start, _), other in zip(siblings, proof, strict=True):
        digest = _parent(other, digest) if start < index else _parent(digest, other)
    return digest == root_hash


def _growth(old_size: int, size: int) -> list[tuple[int, int]]:
    """The largest perfect subtree that ends the old log, then the siblings above it."""
    width = old_size & -old_size
    return [(old_size - width, old_size), *_descent(old_size - 1, size)[width.bit_length() - 1 :]]


def consistency_proof(nodes: Nodes, old_size: int, size: int) -> Proof:
    if not 0 <= old_size <= size:
        raise ValueError(f"a log of {size} entries never had {old_size}")
    if old_size in (0, size):
        return ()
    # If that subtree is the whole old log, the verifier has it already.
    return tuple(_subtree(nodes, *part) for part in _growth(old_size, size) if part != (0, old_size))


def is_consistent(
    old_size: int, old_root: bytes, size: int, root_hash: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old_size < size:
        return not proof and 0 < old_size == size and old_root == root_hash
    parts = _growth(old_size, size)
    proof = [old_root, *proof] if parts[0] == (0, old_size) else proof
    if not _fits(proof, parts):
        return False
    old = new = proof[0]
    for (start, _), other in zip(parts[1:], proof[1:], strict=True):
        if start < old_size:
            old, new = _parent(other, old), _parent(other, new)
        else:
            new = _parent(new, other)
    return (old, new) == (old_root, root_hash)


def _fits(proof: Sequence[bytes], parts: Sequence[object]) -> bool:
    return len(proof) == len(parts) and all(len(digest) == sha256().digest_size for digest in proof)
