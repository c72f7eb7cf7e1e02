# smolagents on default settings keeps no state and sends no telemetry, so it needs nothing beyond `base`.
# Its model answers in code. Give the scenario `model.commands`, and allow what the code may do under the tool `shell`.
description: smolagents
