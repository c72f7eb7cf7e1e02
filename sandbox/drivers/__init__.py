"""Playing the agent's user: starting it, giving it each prompt and taking each answer.

Read `agent_process` first: it starts the agent's command, once or for each turn, and waits within the trial's limits.
`stdio` speaks to it on standard input and output, and through `mcp` if it is an MCP server. `http` speaks to an agent
that is an HTTP server, with `conversation` for what is sent, `replies` for what comes back and `http_client` for the
wire. Both get their prompts from `turns`, which asks `user_model` for those that the scenario leaves to a model.
`mcp_search` finds and varies an MCP tool's arguments, with `mcp_schemas` for their shape and `mcp_guesses` for their
values.

Each driver reads as plain steps, since every wait keeps the watcher's loop turning.
"""
