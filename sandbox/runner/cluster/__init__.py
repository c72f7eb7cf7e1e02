"""Trials on Dask distributed. The *coordinator* plans, judges and seals. Each Dask worker keeps a *site* for the run.

Dask is only the transport: every call is pinned to one worker, and a site makes each trial at most once.
"""
