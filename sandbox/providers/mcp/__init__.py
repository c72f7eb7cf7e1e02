"""The Model Context Protocol.

`jsonrpc` has its messages, and `results` reads what a server says of its tools. On those, `http` and `pipes` read
an agent's traffic, `server` writes a stand-in's responses, and `stdio` writes the requests to a
server that is under test.
"""
