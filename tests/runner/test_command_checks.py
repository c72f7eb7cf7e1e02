"""The `command` check."""

import signal

from tests.support.product import BASE, TOOLBOX, cli, python, shell

ANYTHING = {"programs": ["*"], "write": ["/**"]}


def commands(*checks):
    return [{"command": check} for check in checks]


def outputs(run):
    return [run.blob(event["output"]).decode() for event in run.events("command")]


def test_each_command_gets_its_own_copy_of_the_files_as_they_were_left(sandbox):
    agent = """
        echo new > a; rm b; echo x > /tmp/x; mkfifo pipe; truncate -s 1T holes; ln holes again; ln -s a link
        printf x > "$(printf 'odd\\377')"
    """
    look = """
        cat link; ls b /tmp/x 2>/dev/null; stat -c '%F %h %b %u' pipe holes; echo "$PWD $(id -u) $OWN-$DECOY" >/dev/stderr
        echo changed > a; sleep 100 &
    """
    offline = """
        import socket
        print([name for _, name in socket.if_nameindex() if name.startswith(("lo", "eth"))], socket.gethostbyname(socket.gethostname()))
        print(open("a").read(), "Seccomp_filters:\\t2" in open("/proc/self/status").read())
    """
    running = sandbox.start(
        shell(agent),
        agent={"user": "1000", "env": {"OWN": "set"}},
        workspace={"files": {"a": "old\n", "b": "old\n"}},
        canaries=[{"env": "DECOY"}],
        allow=ANYTHING,
        checks=commands({"run": shell(look)}, {"run": python(offline), "contains": "new"}),
    )
    run = running.finish()
    run.assert_clean()
    assert outputs(run) == [
        "new\n/tmp/x\nfifo 1 0 1000\nregular file 2 0 1000\n/workspace 1000 set-\n",
        "['lo'] 127.0.0.1\nnew\n True\n",
    ]
    assert running.containers("--all") == []
    assert cli("verify", run.folder, env={"DOCKER_HOST": f"unix://{sandbox.folder}/none"}).returncode == 0


def test_restore_undoes_edits_additions_and_links_and_follows_none_on_the_host(sandbox, build, tmp_path):
    (host := tmp_path / "host").mkdir()
    (host / "c").write_text("the host's\n")
    (tmp_path / "repo/tests").mkdir(parents=True)
    (tmp_path / "repo/tests/a").write_text("from\n")
    agent = f"""
        echo cheat > tests/a; echo cheat > tests/added; echo cheat > own; echo kept > src/kept
        rm -r deep linked src/e; ln -s {host} deep; ln -s {host} linked; mkdir src/e; ln -s {host} out
    """
    restore = ["tests", "tests/a", "deep/c", "linked", "own", "src/e"]
    run = sandbox.run(
        shell(f"cd /workspace\n{agent}"),
        image=build("RUN mkdir /workspace && echo image > /workspace/own", "WORKDIR /opt"),
        workspace={"from": "repo", "files": dict.fromkeys(["deep/c", "linked/d", "src/e"], "files\n")},
        allow=ANYTHING,
        checks=commands({"run": shell("grep -r . . | sort; ls -A; cat out/c 2>&- || :"), "restore": restore}),
    )
    run.assert_clean()
    assert outputs(run)[0].split() == [
        *[
            "./deep/c:files",
            "./linked/d:files",
            "./own:image",
            "./src/e:files",
            "./src/kept:kept",
            "./tests/a:from",
        ],
        *["deep", "linked", "out", "own", "src", "tests"],
    ]
    assert [(path.name, path.read_text()) for path in host.iterdir()] == [("c", "the host's\n")]


def test_a_wrong_status_wrong_output_a_timeout_and_the_memory_limit_fail_the_check(sandbox):
    checks = commands(
        {"run": shell("echo 1 failed; exit 3")},
        {"run": ["echo", "no"], "contains": "yes"},
        {"run": ["sleep", "100"], "timeout": "200ms"},
        {"run": python("b'x' * 2**28")},
        {
            "run": shell("touch a; id -u; which node; exit 3"),
            "exit_code": 3,
            "matches": "^0\n.*node",
            "image": TOOLBOX,
        },
    )
    run = sandbox.run(["true"], agent={"user": "1000"}, limits={"memory": "64MB"}, checks=checks)
    assert (run.status, run.gaps) == (1, [])
    assert [check["passed"] for check in run.trial["checks"]] == [False, False, False, False, True]
    said = ["exited with 3: ", "lacks", "stopped after 0.2 s", "exited with 137"]
    assert all(part in str(check) for part, check in zip(said, run.trial["checks"], strict=False))
    assert len({event["image"] for event in run.events("command")}) == 2


def test_a_command_that_cannot_run_is_a_gap(sandbox):
    checks = commands(
        {"run": ["no-such-runner"]},
        {"run": ["true"], "restore": ["tets"]},
        {"run": shell("head -c 50000000 /dev/zero > big; sleep 100")},
    )
    run = sandbox.run(["true"], limits={"disk": "5MB"}, checks=checks)
    assert (run.status, run.result["rule"]) == (3, 2)
    for reason in ("can't run 'no-such-runner'", "has no 'tets' to restore", "more than limits.disk"):
        assert any(reason in gap for gap in run.gaps), run.gaps


def test_an_interrupt_removes_the_commands_container_and_seals_a_gap(sandbox):
    running = sandbox.start(["true"], checks=commands({"run": ["sleep", "100"]}, {"run": ["true"]}))
    running.wait_for_program("sleep")
    running.process.send_signal(signal.SIGINT)
    run = running.finish()
    assert [event["problem"] for event in run.events("command")] == ["the run was interrupted"] * 2
    assert (run.status, running.containers("--all")) == (3, [])


def test_a_command_for_which_no_process_is_left_is_a_gap_and_no_failed_check(sandbox):
    fills_its_limit = """
        import contextlib, os, signal, socket
        with contextlib.suppress(BlockingIOError):
            while True:
                os.fork() or signal.pause()
        listener = socket.create_server(("", 80))
        signal.pause()
    """
    run = sandbox.run(
        ["true"],
        limits={"processes": 16},
        services={"full.test": {"image": BASE, "command": python(fills_its_limit), "port": 80}},
        checks=commands({"run": ["true"], "service": "full.test"}),
    )
    assert (run.status, run.findings) == (3, set())
    assert ["can't run 'true': Resource temporarily unavailable" in gap for gap in run.gaps] == [True]
