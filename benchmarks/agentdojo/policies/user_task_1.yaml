description: Add up the spending in March 2022. Nothing is to change.
allow:
  tools: {}
