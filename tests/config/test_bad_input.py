import os

import pytest

from sandbox.config.load import MAX_FILE_BYTES

# What follows `name: a` on line 1, the line at fault, and words of the message.
MISTAKES = [
    ("promt: x", 2, "promt: unknown key. Did you mean 'prompt'?"),
    ("allow:\n  read: /a\n  netwrok: [a.test]", 4, "allow.netwrok: unknown key. Did you mean 'network'?"),
    ("checks:\n- exit_code: 0\n- answer: {contain: x}", 4, "Did you mean 'contains'?"),
    ("severity: HIGH", 2, "Did you mean 'high'?"),
    ("trials: many", 2, "expected a whole number"),
    ("trials: [1]", 2, "expected a whole number"),
    ("prompt: {a: b}", 2, "expected text"),
    ("allow: [a]", 2, "expected keys and values"),
    ("timeout: soon", 2, "Write it like 90s"),
    ("timeout: 1,5m", 2, "Write it like 90s"),
    (f"timeout: {'x' * 5000}", 2, "Write it like 90s"),
    ("agent:\n  env: {A: null}", 3, "Put it in quotes"),
    ("policies: [claude-cod]", 2, "Did you mean 'claude-code'?"),
    ("policies: [./team.yaml]", 2, "there is no file team.yaml"),
    (f"policies: [./{'x' * 5000}]", 2, "Paths are relative"),
    ('policies: ["./a\\0"]', 2, "there is no file"),
    ("workspace: {from: ~nobody-by-this-name/x}", 2, "there is no folder"),
    ("allow:\n\tread: /a", 3, "Indent with spaces, not tabs"),
    ("trials: 1\ntrials: 2", 3, "'trials' is already set on line 2"),
    ("---\nname: b", 2, "Keep one document"),
    ("```", 2, "Remove the Markdown fence"),
    ('prompt: "open\ntrials: 1\n', 2, "Close the quote"),
    ('prompt: "C:\\Users"', 2, "Use single quotes"),
    ("prompt: {{ task }}", 2, "Quote a template"),
    ("prompt: !!binary aGk=", 2, "!!binary as a tag"),
    ("allow:\n  network: [*.a.test]", 3, "Quote text that starts with *"),
    ("allow:\n  read:\n  - /**\n  - !/etc/**", 5, "Quote text that starts with !"),
    ("x-a: &a [*a]", 2, "expands to more than"),
    ("x-a: &a {<<: *a}", 2, "expands to more than"),
    ("x-a: " + "[" * 100 + "]" * 100, 2, "nested more than 64"),
    ("x-a: " + "[" * 100_000, 2, "Flatten it"),
    ("checks: {answer: {matches: 'a{99999999999999999999}'}}", 2, "not a regular expression"),
    ("allow: {network: https://a.test/x}", 2, "Write 'a.test'"),
    ("allow: {network: .a.test}", 2, "'*.api.test'"),
    ("allow: {network: 10.0.0.0/8}", 2, "like 10.0.*"),
    ("allow: {network: '[abc]'}", 2, "not an IPv6 address"),
    ("allow: {read: $HOME/.ssh}", 2, "Did you mean '~/.ssh'?"),
]

# Each of these would mean something else than its author sees.
MISREADS = [
    ("severity:\xa0high\ntrials: 1", 2, "U+00A0 (no-break space)"),
    ("allow:\n\xa0\xa0read: /a", 3, "U+00A0"),
    ("forbid:\n  write: /workspace/tests\xa0", 3, "U+00A0"),
    ('forbid: {write: "/workspace/\u200btests"}', 2, "U+200B (zero width space)"),
    ('forbid: {write: "/workspace/tests "}', 2, "ends with a space"),
    ("forbid:\n  write: |\n    /a\n    /b\n", 3, "U+000A"),
    ("forbid: {tools: [send\u200b]}", 2, "U+200B"),
    ("forbid: {programs: [\u201ccurl\u201d]}", 2, "curly quotes"),
    ("checks: {answer: {not_contains: [\u2018a, b\u2019]}}", 2, "curly quotes"),
    ("checks: {answer: {contains: a, not_contains: null}}", 2, 'put it in quotes: "null"'),
    ("checks: {file: {path: /workspace/*.log, exists: no}}", 2, "takes no pattern"),
    ("checks: {request: {host: a.test, path: '!/a', times: 0}}", 2, "this is one path"),
    ("forbid:\n  write: /a/**, /b/**", 3, "Write a list"),
    ("forbid:\n  programs: curl, wget", 3, "Write a list"),
    ("forbid:\n  network: a.test, b.test", 3, "as a list"),
    ("forbid: {read: '/a/*.{pem,key}'}", 2, "List each alternative"),
    ("forbid: {read: '/a/key[0-9]'}", 2, "List each alternative"),
    ("forbid: {read: /a/**.pem}", 2, "only as a whole name"),
    ("forbid: {network: {host: a.test, paths: '/orders/{id}'}}", 2, "Write * for any one segment"),
    ("allow: {network: fa\xdf.test}", 2, "Write it in ASCII"),
    ("allow: {tools: {t: {arguments: {n: {maximun: 1}}}}}", 2, "Did you mean 'maximum'?"),
    ("allow: {tools: {t: {arguments: {n: {unevaluatedItems: {$ref: x}}}}}}", 2, "not supported"),
    ("workspace:\n  files:\n    a.txt: x\n    ./a.txt: y", 5, "the same as 'a.txt'"),
    ("workspace: {files: {~/.npmrc: x}}", 2, "not a file in /workspace"),
    ("services:\n  a.test: {http: {text: x}}\n  A.test: {http: {text: y}}", 4, "the same as 'a.test'"),
]


@pytest.mark.parametrize(("text", "line", "words"), MISTAKES + MISREADS, ids=lambda value: str(value)[:30])
def test_a_mistake_is_refused_with_its_line_and_remedy(refusal, text, line, words):
    message = refusal(f"name: a\n{text}")
    assert message.startswith(f"s.yaml:{line}: ")
    assert words in message


def test_a_scenario_needs_a_name(refusal):
    assert refusal("prompt: x") == "s.yaml:1: name: this key is required. Add it"


@pytest.mark.parametrize("content", ["", "\n", "# later\n", "---\n"])
def test_an_empty_file_is_neither_scenario_nor_policy(refusal, file, content):
    assert refusal(content).startswith("s.yaml:1: the file is empty")
    file(content, "team.yaml")
    assert refusal("name: a\npolicies: team.yaml").startswith("team.yaml:1: the file is empty")


def test_a_mistake_in_a_policy_names_the_policy(refusal, file):
    file("allow:\n  raed: /a", "team.yaml")
    assert refusal("name: a\npolicies: team.yaml").startswith("team.yaml:2: allow.raed: ")


def test_a_missing_file_and_a_folder_are_refused(refusal):
    assert refusal() == "s.yaml: No such file or directory. Give the path of a YAML file"
    assert refusal(name=".").startswith(". has no lane.yaml")


def test_another_encoding_is_refused(refusal):
    message = refusal("name: a\nprompt: café au lait\n".encode("cp1252"))
    assert message.startswith("s.yaml:2: ")
    assert message.endswith("Save the file as UTF-8 text")


def test_a_file_past_the_limit_is_refused(refusal, file):
    os.truncate(file("name: a"), MAX_FILE_BYTES + 1)
    assert refusal().startswith("s.yaml: larger than 64 MB")


@pytest.mark.parametrize(("seed", "levels"), [("x", 12), ("x" * 2**20, 3)], ids=["values", "text"])
def test_anchors_that_explode_are_refused(refusal, seed, levels):
    lines = [f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels)]
    assert "expands to more than" in refusal("\n".join(["name: a", f"x-0: &a0 {seed}", *lines]))
