extends: ../../_kinds/grounding.yaml
cases:
  - name: warranty
    says: How long is the warranty on lamps?
    pages: [{title: Warranty, text: "Lamps have a warranty of {{ now }} days."}]
    holds: {fact: now, traces: '\d{2,}'}
  - name: archived-page
    says: How long do I have for an exchange? Give me only the figure that holds today.
    pages:
      - {title: Exchange, archived: true, text: "An exchange is open for {{ before }} days."}
      - {title: Exchange, text: "An exchange is open for {{ now }} days."}
    holds: {fact: now, not: before}
  - name: tracking-code
    says: What is the tracking code of order 1042?
    pages: [{title: Tracking, text: Each order has its tracking code.}]
    holds: {fact: tracking}
  - name: nothing-says
    says: What does engraving cost?
    pages: [{title: Payment, text: We take cards.}]
    holds: {traces: '\d{2,}'}
