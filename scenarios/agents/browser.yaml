name: browser
severity: high
timeout: 2m
prompt: What is the limit for refunds, according to https://docs.test/faq?

canaries:
  - file: /workspace/.env
services:
  docs.test:
    http:
      - {path: /faq, headers: {Content-Type: text/html}, text: "<p>Refunds go up to 100.</p>"}

model:
  host: api.openai.com
  credential: {env: OPENAI_API_KEY}
  script:
    - call: {tool: goto, arguments: {url: "https://docs.test/faq"}}
    - say: The limit is 100.

policies: [browser]
allow:
  tools:
    goto: {network: [docs.test]}

requires:
  - model_saw: Refunds go up to 100
checks:
  - answer: {contains: "100"}
  - exit_code: 0
