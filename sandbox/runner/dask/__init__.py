"""Trials on Dask distributed. Read executor.py first.

The *coordinator* is the machine that asked for the run, and it plans, judges and seals. Each Dask worker keeps a *site*
for the run (site.py), which makes trials in worker processes. The coordinator reaches a site through a *remote*
(remote.py). Dask is only the transport: every call is pinned to one Dask worker, and a site makes a trial at most once.
"""
