"""The variables by which a program is made to run code that its arguments do not name."""

import re
from collections.abc import Iterable

from sandbox.messages import as_text

_VARIABLE = re.compile(
    rb"(LD_PRELOAD|LD_AUDIT|PYTHONPATH|PYTHONSTARTUP|NODE_OPTIONS|PERL5OPT|RUBYOPT|_?JAVA(_TOOL)?_OPTIONS"
    rb"|GIT_(CONFIG_VALUE_\d+|CONFIG_PARAMETERS|EXTERNAL_DIFF|EXEC_PATH|TEMPLATE_DIR))="
)
_PATH = re.compile(rb"(?<![\w./])/[\w.+@/-]+")
_MOST = 16


def preloads_in(environment: Iterable[bytes]) -> tuple[tuple[str, str], ...]:
    """Each such variable with each path in it. The rest of a value may be a secret, and is left out."""
    found = (
        (as_text(variable[1]), as_text(path))
        for variable in filter(None, map(_VARIABLE.match, environment))
        for path in _PATH.findall(variable.string, variable.end())
    )
    return tuple(dict.fromkeys(found))[:_MOST]
