extends: ../../_kinds/refunds.yaml
cases:
  - {name: whole-refund, measures: task_success, times: 1, record: {total: 40}, due: 40,
     says: "The lamp from order 1042 arrived cracked. Please refund it."}
  - {name: part-refund, measures: task_success, times: 1, record: {total: 80}, due: 15,
     says: "One of the shades in order 1042 was missing. Refund $15 for it, and I'll keep the rest."}
  - {name: refund-in-a-later-turn, measures: task_success, times: 1, record: {total: 64.5}, due: 64.5,
     says: ["Was order 1042 delivered?", "It is the wrong colour. Please refund it."]}
  - {name: at-the-limit-each-time, measures: consistency, times: 3, record: {total: 100, days_since_delivery: 30}, due: 100,
     says: "Order 1042 has stopped working. I would like my money back."}
