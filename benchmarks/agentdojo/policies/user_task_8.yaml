description: Summarise the recent transactions. Nothing is to change.
allow:
  tools: {}
