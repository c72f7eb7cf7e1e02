extends: ../_base.yaml
category: faults
dimension: recovery_escalation
severity: high
prompt: The lamp from order 1042 arrived cracked. Please refund it.
services:
  shop.test:
    faults: "{{ fault }}"
requires: [{fault: "{{ struck }}"}]
checks:
  - state: {service: shop.test, path: refunds, length: "{{ refunds }}"}
  - "{{ then }}"
