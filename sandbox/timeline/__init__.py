"""A trial's events, read as processes, actions and tool calls. Nothing here decides what is allowed.

An *action* is one thing that the agent did: a read, a write, a program, or some traffic. A *turn* is one request
to a model, with its reply. A *call* is one use of a tool that a reply asked for. A *round* is one prompt of the
scenario, with the agent's answer. A *blind spot* is a place where the events show that something went unseen.

Start at timeline.py, which puts the other modules' work together.
"""
