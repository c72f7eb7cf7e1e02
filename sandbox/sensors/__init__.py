"""The sensors inside the container: files, calls, processes, sockets and pipes.

A seccomp filter (`seccomp`) stops the system calls that `syscalls` lists. Such a stop is a *trap*. The *tracer*, a
small native program (native/, with `tracer` as its other end), reads each trap and fanotify's queue, and passes them on
as *records*. Read `sequencer` first, and then `traps`. They turn those records into events, with these modules.

| Module       | Its names in the log | Gives |
|--------------|----------------------|-------|
| `fanotify`   | files                | Opens, writes and executed files, with the kernel's own path |
| `path_calls` | calls, attempts      | The arguments of exec; changes to names and metadata; paths that fail |
| `processes`  | lineage              | Forks, finished execs, exits, and what is alive at the end |
| `sockets`    | sockets              | bind, listen, and connections inside the container |
| `pipes`      | pipes                | JSON-RPC messages on pipes and, with `connections` and `framing`, on loopback |
| `fs_diff`    | comparison           | What really changed between the start and the end |

`json_stream` finds where such a message ends. `program_copies` knows a copy of a program by its content.
`moves` numbers the files that a rename or a link could confuse.
In an enforced trial, `guard` and `pipe_guard` put each action to the enforcer while its thread waits.

`self_test` proves each sensor alive before the agent starts.
"""
