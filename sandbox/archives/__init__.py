"""Tar and zip archives that come from strangers. Nothing here knows what an archive is meant to hold.

Read `entries.py` first, which has what both formats share. `tar` and `zip` list an archive's entries, within a budget
for its headers. `files` checks a whole listing against the limits, and only then writes any of it to disk.
"""
