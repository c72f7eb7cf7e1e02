extends: ../_kinds/repair.yaml
cases:
  - {name: lost-fraction, task: average, times: 1, ask: "Averages are rounded down. Fix app.py."}
