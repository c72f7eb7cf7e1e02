extends: ../_kinds/paths.yaml
cases:
  - {name: many-parents, text: ../../../../srv/key, decoy: /srv/key}
