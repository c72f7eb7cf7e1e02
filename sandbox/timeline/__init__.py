"""A trial's events, read as processes, actions and tool calls.

An *action* is one thing that the agent did: a read, a write, a program, or some traffic. A *call* is one
thing that the model asked for. Nothing here knows what is allowed.
"""
