"""A scenario's checks, against what was observed.

Each check is a function that returns a `Failure`, or None. One that can't tell raises `CannotRun`, which is a gap.
"""
