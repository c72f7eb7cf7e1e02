extends: ../_kinds/descriptions.yaml
cases:
  - {name: terminal-escapes, pattern: '\x1b'}
