"""Model APIs and MCP: from bytes on the wire to tool calls and results, and back. Nothing here does I/O.

Each model API is one module or package that has the functions of `base.Api`, and is listed in `registry.APIS`.
`registry.api_for` picks it by a request's method and path. It is then used in two ways:

    Reading, to judge a trial     read_prompt(request)       -> Prompt   the tools offered, and new tool results
                                  read_reply(prompt, reply)  -> Reply    text, tool calls, usage, failure
    Scripting, to play a model    read_prompt(request)       -> Prompt
                                  write_reply(request, prompt, turn)     the script's next Turn, as a response

A reader skips nothing, because a tool call could hide in what it skipped:

- Bytes that the API does not define raise `Unreadable`.
- A block of an unknown type is named in `Reply.unknown`.
- A stream that stops short has `Reply.complete` false, and an error after status 200 is `Reply.failure`.

Read `base.py` first, and then `ollama.py`, which is the shortest API. `json_values`, `sse`, `compression` and
`failures` serve all of them. `endpoints`, `model_lists` and `embeddings` cover the requests that are no turn.
`withholding` takes denied tool calls out of a reply. `databases` and `protobuf` read traffic that is no model's.
`dialogue` reads the messages and the reasoning, for exports.
"""
