"""Playing the agent's user: starting it, giving it each prompt and taking each answer.

A *run* of the agent's command is one process that the gate starts. `piping` speaks to it on standard input and
output, and `serving` over HTTP. Both read as plain steps, since every wait keeps the watcher's loop turning.
"""
