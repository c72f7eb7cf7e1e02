"""Holdouts: a lane's cases, and the evidence of their runs, that only the holder of an age key can read.

*Encrypted* means with age (`age`), to one or more *recipients*. *Sealed* means signed, as every run is, although the
command that encrypts cases is `holdout seal`.

Read `cases.py` first, which encrypts and decrypts the cases. `runs.py` stores a run of them so that only totals show.
"""
