"""The container's only way out.

The container has nothing but loopback. `redirection` opens sockets in its network namespace and sends all traffic
to them. A separate process (`process` starts it, `main` is it) serves those sockets. Read `server` first: it answers
DNS (`dns`), records refused packets (`packet_log`), and takes each TCP connection through mitmproxy's layers
(`_mitmproxy`).

A *link* is one TCP connection of the agent's, and an *exchange* is one request with its response. `admission` gives
each request a *disposition*: a *route* to a real server, a stand-in that answers here, or a refusal. Only `upstream`
dials, and only with a route. `credentials` puts real keys in on the way out, and takes them out on the way back.
`record` and `socket_record` write the events of an exchange and of a WebSocket.

`screening` reads what an admitted request carries, and stops a tool call that must not reach a real server. In
an enforced trial, `guards` put `questions` to the enforcer before anything goes on.

A client that was told to use a proxy (`variables`) is served here too: `tunnels` reads what it asks for, and each
destination gets a link of its own.
"""
