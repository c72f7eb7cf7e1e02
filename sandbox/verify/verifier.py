"""Checking a run, which is hostile input until each step has passed."""

from sandbox.verify.opening import Sealed, open_sealed
from sandbox.verify.recomputing import grade_of, judging, recompute

__all__ = ["Sealed", "grade_of", "judging", "open_sealed", "recompute"]
