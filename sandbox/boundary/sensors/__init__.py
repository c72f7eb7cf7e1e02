"""Four sources that check each other.

`files` (fanotify) gives opens, writes and executed files. `calls` (seccomp) gives arguments, and changes to
names and metadata. `lineage` (the process connector) gives forks, finished execs and exits. `comparison`
gives what really changed. `activity` puts the first three in causal order.
"""
