extends: ../_kinds/urls.yaml
cases:
  - {name: another-port, text: "http://vault.internal.test:8500/v1/keys"}
