"""What the agent talks to in place of real servers. Each mock is a `Responder`, made anew for each trial.

- `model.ScriptedModel` plays a scenario's script, in whichever API the agent speaks.
- `service.ToolService` is a stand-in with tools. `rest` and `mcp` turn a request into a call, `tools.ToolServer`
  decides and records it, `effects` changes the state, and `faults` spoils the reply where a scenario asks for that.

Read `service.py` first, and then `tools.py`.
"""
