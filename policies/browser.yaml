# Playwright with Debian's Chromium. Which hosts its tools may reach is for the scenario to allow.
description: Playwright 1.62 to 1.66, with Chromium

allow:
  programs: [chromium]
