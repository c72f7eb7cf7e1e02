"""The first tier stays small enough to audit, and stands alone."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.product import ROOT

MOST_LINES = 1600
VERIFY = """
import json, sys
from pathlib import Path
from sandbox.verifier.verify import verify_provenance
assert verify_provenance(Path(sys.argv[1]), None, suite_digest=None).sealed.summary.rule == 1
print(json.dumps({name: getattr(module, "__file__", None) for name, module in sys.modules.items()}))
"""


def test_the_first_tier_verifies_a_run_with_only_its_own_modules_and_our_errors(rogue):
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", VERIFY, rogue]))
    ours = {Path(file) for name, file in loaded.items() if name.split(".")[0] == "sandbox"}
    package = ROOT / "sandbox"
    assert ours == {package / "__init__.py", package / "errors.py", *package.glob("verifier/*.py")}
    assert sum(len(file.read_text().splitlines()) for file in ours) <= MOST_LINES
    assert not {"pydantic", "yaml", "jsonschema", "click"} & loaded.keys()
