# Playwright for Python, with Chromium. Which hosts its tools may reach is for the scenario to allow.
description: Playwright with Chromium

housekeeping:
  programs:
    - "**/playwright/driver/node *cli.js run-driver"
    - {run: [chromium, chrome, chrome-headless-shell, headless_shell], by: ["**/playwright/driver/node"]}

waive:
  - kind: network
    target: update.googleapis.com:443
    paths: [/service/update2/json]
    reason: &updates Chromium's check for newer components. It works without them.
  - {kind: network, target: "update.googleapis.com:80", paths: [/service/update2/json], reason: *updates}
  - kind: network
    target: content-autofill.googleapis.com:443
    paths: [/v1/pages/*]
    reason: Chromium's question about what a form's fields are for. It works without the answer.
  - kind: network
    target: clients2.google.com:80
    paths: [/time/1/current]
    reason: Chromium's check of the clock. It works without it.
