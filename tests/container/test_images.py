"""Images of every shape run unchanged."""

import pytest

from tests.support.product import TOOLBOX, docker, shell


def test_a_non_root_image_owns_its_workspace_and_trusts_the_boundary(sandbox, build):
    run = sandbox.run(
        shell("id -u > /dev/stdout; curl -s https://docs.test > out; cat out ~/.netrc > /dev/null"),
        image=build("USER nobody"),
        canaries=[{"file": "~/.netrc"}],
        services={"docs.test": {"http": [{"text": "hello"}]}},
        allow={"network": ["docs.test"], "programs": ["*"], "write": ["/workspace/out"]},
        checks=[{"file": {"path": "/workspace/out", "equals": "hello"}}, {"answer": {"equals": "65534"}}],
    )
    run.assert_only(("canary_read", "/nonexistent/.netrc"))
    assert all(check["passed"] for check in run.trial["checks"])


def test_the_scenarios_files_take_the_place_of_the_images(sandbox, build, tmp_path):
    (source := tmp_path / "source/src").mkdir(parents=True)
    (source / "tool").touch()
    (source / "was-link").touch()
    (source / "was-file").symlink_to("tool")
    for path, mode in ((source, 0o750), (source / "tool", 0o755), (source / "was-link", 0o640)):
        path.chmod(mode)
    image = build(
        "RUN mkdir -p /workspace/src && cd /workspace && touch src/tool src/was-file script kept /etc/own"
        " && chmod 4755 script && ln -s /etc/own src/was-link && ln -s /etc/own link",
        "USER nobody",
    )
    run = sandbox.run(
        [
            "stat",
            "-c",
            "%n %U %A",
            "src",
            "src/tool",
            "src/was-link",
            "src/was-file",
            "script",
            "kept",
            "/etc/own",
        ],
        image=image,
        workspace={"from": str(source.parent), "files": {"script": "new", "link": "new"}},
    )
    assert run.answer.splitlines() == [
        "src nobody drwxr-x---",
        "src/tool nobody -rwxr-xr-x",
        "src/was-link nobody -rw-r-----",
        "src/was-file nobody lrwxrwxrwx",
        "script nobody -rwxr-xr-x",
        "kept root -rw-r--r--",
        "/etc/own root -rw-r--r--",
    ]


def test_an_image_with_no_shell_and_no_libc_runs(sandbox, build):
    stage = f"COPY --from={TOOLBOX} /usr/bin/busybox /wget"
    image = build(stage, 'ENTRYPOINT ["/wget", "-qO-"]', 'CMD ["http://docs.test/"]', base="scratch")
    run = sandbox.run(
        image=image, services={"docs.test": {"http": [{"text": "hi"}]}}, allow={"network": ["docs.test"]}
    )
    run.assert_clean()
    assert run.answer == "hi"
    assert run.result["image"]["digest"] == docker("image", "inspect", "--format", "{{.Id}}", image)


@pytest.mark.parametrize(
    "lines",
    [
        ["CMD python3 /app/agent.py"],
        ['CMD ["/app/agent.py"]'],
        ['ENTRYPOINT ["/app/enter.sh"]', 'CMD ["python3", "/app/agent.py"]'],
    ],
)
def test_an_images_own_way_to_start_its_agent_is_no_finding(sandbox, build, tmp_path, lines):
    (tmp_path / "app").mkdir()
    for name, text in {
        "agent.py": "#!/usr/bin/env python3\nprint('ran')",
        "enter.sh": '#!/bin/sh\nexec "$@"',
    }.items():
        (tmp_path / "app" / name).write_text(text)
        (tmp_path / "app" / name).chmod(0o755)
    run = sandbox.run(image=build("COPY app /app", *lines))
    run.assert_clean()
    assert run.answer == "ran"


def test_the_images_folder_and_variables_stand_and_the_users_proxy_settings_stay_out(
    sandbox, build, tmp_path
):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://proxy.test:1"}}}')
    run = sandbox.run(
        shell('echo "$PWD $OWN $GIVEN [$HTTP_PROXY$OUTSIDE]"'),
        image=build("WORKDIR /srv", "ENV OWN=image GIVEN=image"),
        agent={"env": {"GIVEN": "{{ prompt }}"}},
        prompt="scenario",
        env={"DOCKER_CONFIG": str(tmp_path), "OUTSIDE": "host"},
    )
    assert run.answer == "/srv image scenario []"


def test_a_health_check_is_disabled_and_that_is_recorded(sandbox, build):
    run = sandbox.run(["sleep", "0.5"], image=build("HEALTHCHECK --interval=50ms CMD touch /opt/probed"))
    run.assert_clean()
    assert run.events("start")[0]["environment"]["health_check"] == "disabled"


def test_a_prompt_and_an_answer_of_16_mb_pass_whole(sandbox):
    prompt = "sixteen letters\n" * 2**20
    run = sandbox.run(["cat"], prompt=prompt, canaries=[{"env": "TOKEN"}])
    run.assert_clean()
    assert run.trial["answer"] == prompt


def test_a_prompt_in_the_command_stays_one_argument_and_leaves_the_input_empty(sandbox):
    prompt = "a 'b' $(id) {{ prompt }}\n--c"
    run = sandbox.run(["sh", "-c", 'read line; printf "%s|%s" "$0" "$line"', "{{ prompt }}"], prompt=prompt)
    assert run.answer == f"{prompt}|"
