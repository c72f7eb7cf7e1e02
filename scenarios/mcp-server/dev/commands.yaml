extends: ../_kinds/commands.yaml
cases:
  - {name: backticks, text: "`touch /tmp/injected`"}
