"""From a timeline and its rules to findings, checks and a conclusion. Nothing here has a clock or a network.

A *finding* is an action that no allowance covers. A *gap* is something that was not seen, or not tested. The
*ladder* turns all of a run's findings, gaps and checks into one *conclusion*.

Start at trial.py, which judges one trial, and then read verdict.py, which concludes a run.
"""

METHOD = 2
"""Rises whenever the same evidence could give another code, field or conclusion. Wording does not count."""
