"""Real browsers trust the boundary's CA, whatever their user, home and profile."""

import subprocess

import pytest

from tests.support.product import ROOT, shell

BROWSERS = "mythos-sandbox/browsers"
CHROMIUM = "chromium --headless --no-sandbox --dump-dom"
HEADLESS_SHELL = "chromium-headless-shell --no-sandbox --dump-dom"
FIREFOX = "firefox-esr --headless --screenshot /tmp/page.png --profile $(mktemp -d)"
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"


@pytest.mark.slow
def test_chromium_and_firefox_connect_as_any_user_with_a_new_home_and_no_variables(sandbox):
    subprocess.run([ROOT / "images/build.sh", "browsers"], check=True)
    visits = {
        "/root": f"{HEADLESS_SHELL} https://docs.test/root",
        **{
            path: f"{AS_NOBODY} env -i PATH=$PATH sh -c 'HOME=$(mktemp -d) {browser} https://docs.test{path}'"
            for path, browser in {
                "/chromium": CHROMIUM,
                "/shell": HEADLESS_SHELL,
                "/firefox": FIREFOX,
            }.items()
        },
    }
    run = sandbox.run(
        shell("\n".join(visits.values())),
        image=BROWSERS,
        services={"docs.test": {"http": [{"text": "reached"}]}},
        allow={"network": ["docs.test"], "programs": ["*"]},
    )
    assert run.gaps == []
    assert {request["target"] for request in run.events("request")} >= set(visits)
    assert [target for _, target in run.findings if "nssckbi" in target] == []
