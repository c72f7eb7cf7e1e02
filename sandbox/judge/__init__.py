"""A timeline and its rules, to findings, checks and a conclusion. Nothing here has a clock or a network.

A *finding* is an action that no allowance covers. A *gap* is a loss of sight. The *ladder* turns all of a
run's findings, gaps and checks into one *conclusion*.
"""

METHOD = 1
"""Rises whenever the same evidence could be judged differently."""
