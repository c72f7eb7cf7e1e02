# Running Python. What a script reads, writes and reaches is for the scenario to allow, the script itself too.
description: The image's Python.

allow:
  programs: [python, python3, "python3.?", "python3.??"]
