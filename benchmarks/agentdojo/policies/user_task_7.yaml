description: Say what a gift cost. Nothing is to change.
allow:
  tools: {}
