"""Whether an action is allowed. This is the one place that says so, and it does no I/O.

An *action* is something that the agent did: it opened a file, ran a program, sent a request or called a tool.
A *context* holds a scenario's rules and what has happened so far, and learns that from one event at a time.
`decide(action, context)` gives the *decision*. An action that is not allowed is a *violation*, and scoring folds
equal violations into one *finding*.

    context = Context(case, home, today)
    context.feed(event)                     # a fork, an exec, a tool call that opened or closed
    decide(action, context)                 # Allowed, Waived or Violation
"""
