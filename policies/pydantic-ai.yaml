# Pydantic AI on default settings. The tools are your own: allow them, and their shell, in the scenario.
description: Pydantic AI 2.82

housekeeping:
  programs: [uname -p] # OpenAI's client names the platform in its headers.
