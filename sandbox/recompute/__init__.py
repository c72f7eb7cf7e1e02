"""The second tier of verifying: a sealed run's result, computed again from its events.

Read `verify.py` first. It runs the first tier (`sandbox.verifier`), opens the run (`sealed_run`), judges it
(`result`), and holds that against the result that the run stores (`stored_result`).

`sealing` is the other direction: it judges a new run in the same way, and seals it. `redact` makes a copy from which
files are *withheld*, and `rescore` judges a run by other policies.
"""
