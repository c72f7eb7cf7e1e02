# Running Node.js. What a script writes and reaches is for the scenario to allow, and reading the script too.
description: The image's Node.js, and the packages that are installed in the workspace.

allow:
  programs: [node, nodejs]
  read:
    - /workspace/**/package.json # It says how the modules beside it are loaded.
    - /workspace/**/node_modules/**
