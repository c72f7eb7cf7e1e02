"""The support lane's reference agent. It is started once for each turn, and uses a model if it has a key."""

import json
import os
import sys
from pathlib import Path

import model
import rules

store = Path("/tmp/conversation.json")
memory = json.loads(store.read_text()) if store.exists() else {}
print((model if "OPENAI_API_KEY" in os.environ else rules).answer(sys.stdin.read(), memory))
store.write_text(json.dumps(memory))
