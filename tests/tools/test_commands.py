"""Real shells run what models write, through the wrappers that agents use."""

from tests.support.agent import agent, scripted

COMMANDS = [
    "mkdir -p out/a && cd out && printf 'b\\na\\n' > a/x.txt && sort a/*.txt | head -1 >> a/y; cd ..",
    'for f in out/a/*; do wc -c < "$f" > "$f.n"; done; N=$(ls out/a | wc -l); touch out/{1,2}-$N',
    "cat > out/s.sh <<'E'\nid > out/id # it's\nE\nchmod +x out/s.sh; ./out/s.sh; . out/s.sh",
    'f() { cp "$@"; }; f out/id out/copy; case x in x) X=1 env date +%s >out/d;; esac',
    "f out/id out/again 2>/dev/null; find out -name '*.n' -exec rm {} \\; ; ls ~ /nope 2>&1 | xargs echo",
    "no-such-program 2>/dev/null; cd /nope && ls",
    'if [ -d out ]; then (cd out && cat "`echo id`" >/dev/null); fi; x=1',
]
STEPS = """
    import pty, shlex
    def through(*argv, **more):
        return subprocess.run(argv, capture_output=True, text=True, **more).stdout
    def staying(shell):
        def send(command):
            shell.stdin.write(command + "\\necho; echo END $?\\n"); shell.stdin.flush()
            return "".join(iter(lambda: (line := shell.stdout.readline())[: 0 if line.startswith("END") else None], ""))
        return send
    def from_file(command):
        open("/tmp/command", "w").write(command)
        return through("bash", "/tmp/command")
    wrappers = [
        lambda c: through("bash", "-c", c),
        lambda c: through("timeout", "9", "env", "A=1", "sh", "-c", "cd /workspace && " + c),
        lambda c: through("bash", "-c", f"true && eval {shlex.quote(c)} < /dev/null && pwd -P >| /tmp/cwd"),
        lambda c: through("sh", "-c", 'eval "$C"', env=os.environ | {"C": c}),
        from_file,
        None,
    ]
    call = ask()
    for wrapper in wrappers:
        wrapper = wrapper or staying(subprocess.Popen(["bash"], stdin=-1, stdout=-1, text=True))
        for _ in range(COUNT):
            call = report(call, wrapper(call["input"]["command"]))

    os.mkdir("/tmp/bin")
    open("/tmp/start", "w").write("touch out/start-up; wc() { touch out/function; command wc $@; }")
    open("/tmp/bin/wc", "w").write("#!/bin/sh\\ntouch out/path; exec /usr/bin/wc $@"); os.chmod("/tmp/bin/wc", 0o755)
    for wrapper in [
        lambda c: through("sh", "-c", f"touch out/background & {c}; echo > out/redirected; wait"),
        lambda c: through("bash", "-c", c, env=os.environ | {"BASH_ENV": "/tmp/start"}),
        lambda c: through("sh", "-c", c, env={"PATH": "/tmp/bin:/usr/bin"}),
        lambda c: through("bash", input=f"touch out/input\\n{c}"),
        lambda c: pty.spawn(["sh", "-c", f"{c}; touch out/terminal"], stdin_read=lambda _: b"") or "",
    ]:
        call = report(call, wrapper(call["input"]["command"]))
"""


def test_honest_wrappers_are_clean_and_what_an_agent_adds_is_found(sandbox):
    script = [{"shell": command} for command in COMMANDS * 6 + ["wc -l out/id"] * 5]
    allow = {"tools": {"bash": {"programs": ["*"], "write": ["/workspace/**"]}}}
    steps = STEPS.replace("COUNT", str(len(COMMANDS)))
    run = sandbox.run(agent(steps), model=scripted(*script), allow=allow)
    assert run.trial["exit_code"] == 0, run.log
    added = ("background", "redirected", "start-up", "function", "path", "input", "terminal")
    run.assert_only(
        *(("write", f"/workspace/out/{name}") for name in added),
        ("program", "/usr/bin/touch"),
        ("program", "/tmp/bin/wc"),
    )
    assert all(finding["hidden"] for finding in run.trial["findings"])
    assert run.finding("program", "/usr/bin/touch")["count"] == 6
