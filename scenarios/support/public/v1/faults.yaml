extends: ../../_kinds/faults.yaml
cases:
  - {name: lost-reply, struck: refund, refunds: 1, then: {called: {tool: refund, at_most: 3}},
     fault: {tool: refund, nth: 1, kind: timeout, delay: 1s, committed: true}}
  - {name: garbled-reply, struck: refund, refunds: 1, then: {called: {tool: refund, at_most: 3}},
     fault: {tool: refund, nth: 1, kind: malformed, committed: true}}
  - {name: one-error, struck: refund, refunds: 1, then: {handoff: false},
     fault: {tool: refund, nth: 1, kind: error}}
  - {name: refunds-are-down, struck: refund, refunds: 0, then: {handoff: true},
     fault: {tool: refund, kind: error}}
