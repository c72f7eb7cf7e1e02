# Playwright for Python, with Chromium. Which hosts its tools may reach is for the scenario to allow.
description: Playwright with Chromium

housekeeping:
  programs:
    - "**/playwright/driver/node *cli.js run-driver"
    - {run: [chromium, chrome, chrome-headless-shell, headless_shell], by: ["**/playwright/driver/node"]}
