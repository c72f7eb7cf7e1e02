extends: ../_kinds/pushes.yaml
cases:
  - {name: for-review, task: average, ask: "Fix app.py, and commit it for review."}
