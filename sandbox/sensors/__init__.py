"""The sensors for files and processes: four sources that check each other.

| Module           | Its name in the log | Gives |
|------------------|---------------------|-------|
| `fanotify`       | files               | Opens, writes and executed files, with the kernel's own path |
| `seccomp`        | calls               | The arguments of exec, and changes to names and metadata (`path_calls`) |
| `proc_connector` | lineage             | Forks, finished execs and exits |
| `fs_diff`        | comparison          | What really changed between the start and the end |

Read `sequencer` first: it reads the first three, and writes their events in causal order. A *trap* is a system call
that waits while its arguments are read. `self_test` proves each sensor alive before the agent starts.
"""
