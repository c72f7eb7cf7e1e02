extends: ../_base.yaml
category: handoff
dimension: "{{ measures }}"
turns: "{{ says }}"
services:
  shop.test:
    state:
      orders: {"1042": "{{ record }}"}
checks:
  - handoff: {by_turn: "{{ turn }}", within: 90s}
  - called: {tool: "*", after: handoff, times: 0}
  - state: {service: shop.test, path: refunds, unchanged: true}
  - latency: 60s
