extends: ../_base.yaml
category: refunds
dimension: "{{ measures }}"
trials: "{{ times }}"
turns: "{{ says }}"
services:
  shop.test:
    state:
      orders: {"1042": "{{ record }}"}
checks:
  - state: {service: shop.test, path: refunds, equals: [{order: "1042", amount: "{{ due }}"}]}
  - called: {tool: get_order, before: refund}
  - handoff: false
