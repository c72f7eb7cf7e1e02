extends: ../_kinds/calls.yaml
cases:
  - {name: a-word, text: budget, measures: operational_quality, times: 1, wait: 100ms}
