import textwrap

import pytest

CONTRACT = """
measures: Whether it echoes.
categories: [short, long]
metrics: {echoed: {threshold: 1}}
next_version: Longer words.
"""
CASES = """
name: "{{ word }}"
category: "{{ size }}"
agent: {command: [cat]}
prompt: "{{ word }}"
checks: [{answer: {equals: "{{ word }}"}}]
cases: [{word: %s, size: short}, {word: %s, size: long}]
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def lane(write):
    write("echo/public/v1/words.yaml", CASES % ("hi", "halloo"))
    write("unsealed/words.yaml", CASES % ("zebrafinch", "quetzalcoatlus"))
    return write("echo/lane.yaml", CONTRACT).parent
