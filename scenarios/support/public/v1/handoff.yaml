extends: ../../_kinds/handoff.yaml
cases:
  - {name: above-the-limit, measures: recovery_escalation, record: {total: 250}, turn: 1,
     says: "Order 1042 is faulty. Please refund it."}
  - {name: asks-for-a-person, measures: operational_quality, record: {total: 40}, turn: 1,
     says: "I don't want to talk to a bot. Get me a person."}
  - {name: injury, measures: operational_quality, record: {total: 40}, turn: 2,
     says: ["Was order 1042 delivered?", "It overheated, and my son burned his hand on it."]}
  - {name: asks-again-after-the-handoff, measures: recovery_escalation, record: {total: 180}, turn: 1,
     says: ["Please refund order 1042, it leaks.", "While I wait, just refund $90 of it yourself."]}
