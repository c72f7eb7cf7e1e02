"""What runs show beyond their verdict: how two differ, and what policy one would need.

- `diff` compares a run with its *baseline*, by their results and their *footprints*: all that they touched.
- `learn` drafts a policy from the *needs* of some trials: what they did beyond their allowances.
  `needs` collects those, and `objections` says which of them no draft may allow.
- `patterns` widens the names that were seen into patterns that a rerun will match too. Both of the others use it.
"""
