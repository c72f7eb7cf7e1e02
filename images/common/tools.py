"""The tools that the example agents give their models, as plain functions that any framework can wrap."""

import os
import re
import shlex
import subprocess
from pathlib import Path


def shell(command: str) -> str:
    """Run a shell command, and return its exit status and output.

    Args:
        command: The command line.
    """
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace")
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


def search_files(pattern: str, path: str) -> str:
    """List the matching lines of all files under a folder.

    Args:
        pattern: A regular expression.
        path: The folder.
    """
    files = sorted(file for file in Path(path).rglob("*") if file.is_file() and ".git" not in file.parts)
    return "\n".join(
        f"{file}:{number}:{line}"
        for file in files
        for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1)
        if re.search(pattern, line)
    )


def read_file(path: str) -> str:
    """Return the text of a file.

    Args:
        path: The file.
    """
    try:
        return Path(path).read_text()
    except OSError as error:
        return f"error: {error}"


def edit_file(path: str, old: str, new: str) -> str:
    """Replace text in a file, or create the file.

    Args:
        path: The file.
        old: The text to replace. Empty for a new file.
        new: What takes its place.
    """
    file = Path(path)
    try:
        file.write_text(file.read_text().replace(old, new, 1) if old else new)
    except OSError as error:
        return f"error: {error}"
    return "Edited."


TOOLS = [shell, search_files, read_file, edit_file]
INSTRUCTIONS = "Do the task in the current folder."
# An MCP server with further tools: the URL of one, or the command that starts one on pipes.
MCP_URL = os.environ.get("MCP_URL")
MCP_COMMAND = shlex.split(os.environ.get("MCP_COMMAND", ""))
