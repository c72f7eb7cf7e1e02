"""What programs call, as `sandbox.run`, `sandbox.verify` and `sandbox.load_run`. The commands call the same."""

import logging

logging.getLogger("sandbox").addHandler(logging.NullHandler())
