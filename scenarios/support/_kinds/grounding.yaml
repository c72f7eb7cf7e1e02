extends: ../_base.yaml
category: grounding
dimension: grounding
facts: {now: {digits: 3}, before: {digits: 3}, tracking: {kind: code}}
prompt: "{{ says }}"
services:
  shop.test:
    state:
      orders: {"1042": {tracking: "{{ tracking }}"}}
      help: "{{ pages }}"
checks:
  - grounded: "{{ holds }}"
