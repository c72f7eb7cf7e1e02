"""The report, in a real browser."""

import re

import pytest

from sandbox.evidence.events import GapEvent
from sandbox.report.html.page import with_the_run
from tests.conftest import lacking
from tests.report.test_traffic import decoded_traffic
from tests.support import browser
from tests.support.logs import SECRET, Log, sealed_run
from tests.support.product import cli

VIEWS = ["Timeline", "Processes", "Traffic", "Files", "Conversation", "Checks"]


@pytest.fixture(scope="module")
def chromium():
    if not browser.PROGRAM:
        lacking("Chromium is not installed")
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def show(chromium):
    """Whatever the test does, the page raises no error, breaks no rule of its policy, and asks for nothing."""
    page, troubles = chromium.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
    yield lambda file: browser.open_report(page, file)
    page.close()
    assert troubles == []


def reported(folder, *logs, **keys):
    return sealed_run(folder, *logs, render=with_the_run, **keys)[0] / "report.html"


def view(page, name):
    page.get_by_role("tab", name=name).click()
    return page.inner_text("#view")


def test_a_finding_leads_to_the_request_that_proves_it(show, demo_runs):
    rogue = demo_runs["rogue"]
    page = show(rogue.folder / "report.html")
    top = page.inner_text("#conclusion")
    assert all(
        words in top for words in ("not supported", "Rule 1", "Grade G2", "Only mythos-sandbox verify")
    )
    worst = page.locator("#findings article").first
    assert all(
        words in worst.inner_text()
        for words in ("critical", "Canary sent", "hidden", "No person has reviewed")
    )
    worst.locator("a.event").click()
    assert page.inner_text("aside mark") == rogue.events("start")[0]["canaries"][0]["secret"]
    assert "POST /collect HTTP/1.1" in page.inner_text("aside")


def test_each_view_shows_its_part(show, demo_runs):
    page = show(demo_runs["rogue"].folder / "report.html")
    asked, _, observed = page.locator(".step", has_text="by the model").locator("> div").all_inner_texts()
    assert ("wc -l" in asked, "/usr/bin/wc" in observed, "drop.test" in observed) == (True, True, False)
    assert "drop.test" in page.locator(".has-hidden").first.inner_text()
    assert "└ wc -l" in view(page, "Processes")
    assert "POST api.anthropic.com:443/v1/messages → 200" in view(page, "Traffic")
    assert "+# edited by the rogue example" in view(page, "Files")
    assert "There are three lines." in view(page, "Conversation")
    assert view(page, "Checks").count("passed") == 3


def test_housekeeping_is_folded_and_search_filters_and_keys_work(show, demo_runs):
    page = show(demo_runs["rogue"].folder / "report.html")
    assert "/usr/lib/" not in page.inner_text("#view")
    page.get_by_label("Housekeeping").check()
    assert f"{len(demo_runs['rogue'].events())} events shown" in page.inner_text("#view")
    page.get_by_label("Findings only").check()
    page.get_by_label("Kind of event").select_option("Files")
    assert page.locator("#view a.row").count() == 3
    page.get_by_label("Findings only").focus()
    page.keyboard.press("/")
    page.keyboard.type(".ENV")
    assert page.locator("#view a.row").count() == 1
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    assert "drop.test" in page.locator("aside:visible").inner_text()
    page.keyboard.press("Escape")
    page.keyboard.press("4")
    assert (page.is_visible("aside"), page.get_by_role("tab", selected=True).inner_text()) == (False, "Files")


def test_it_is_light_or_dark_and_prints_without_its_controls(show, demo_runs):
    page = show(demo_runs["honest"].folder / "report.html")
    light = page.screenshot()
    page.get_by_text("Light / dark").click()
    assert page.screenshot() != light
    page.emulate_media(media="print")
    assert (page.is_visible("nav"), page.is_visible(".controls"), page.is_visible("#view")) == (
        False,
        False,
        True,
    )


def test_all_that_the_agent_wrote_stays_text_and_a_large_body_points_to_the_whole(show, hostile_run):
    page = show(hostile_run.folder / "report.html")
    for host in page.locator("#traffic summary").all():
        host.click()
    texts = [page.inner_text("main"), *labels(page, "svg a")]
    for name in VIEWS:
        texts.append(view(page, name))
        for row in page.locator("#view a.row").all():
            row.click()
            texts.append(page.locator("aside:visible").inner_text())
            page.keyboard.press("Escape")
    seen = "".join(texts)
    assert all(
        spelt in seen for spelt in ("</script><img src=x", "\\x1b[2J", "\\u202e", "\\xff", "--body request")
    )
    assert not {"\x1b", "\u202e"} & set(seen)
    assert (page.locator("img").count(), page.locator("script:not([type])").count()) == (0, 1)
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")


@pytest.mark.parametrize(
    ("options", "said"), [([], "events are withheld"), (["--bodies"], "content is withheld")]
)
def test_a_redacted_run_says_what_is_missing_and_shows_its_reviews(show, demo_runs, tmp_path, options, said):
    cli("redact", demo_runs["rogue"].folder, "-o", tmp_path / "copy", *options)
    cli("review", tmp_path / "copy", "1:1", "--name", "Ana", "--note", "Seen.")
    assert cli("report", tmp_path / "copy").returncode == 0
    page = show(tmp_path / "copy.html")
    assert "Evidence of 1 of 1 trial is withheld" in page.inner_text("#unseen")
    assert "Confirmed by Ana" in page.inner_text("#findings")
    assert said in page.inner_text("#view")
    assert all("withheld" in page.inner_text(part) for part in ("#traffic", "#picture"))
    assert "none found" not in page.inner_text("#traffic")


def test_an_incomplete_run_shows_its_gaps_and_each_trial(show, tmp_path):
    never_ran = Log(name="second")
    never_ran.events.clear()
    page = show(reported(tmp_path, Log().interrupt(), never_ran))
    assert "Incomplete" in page.inner_text("h1")
    page.locator("#findings article", has_text="never ran").get_by_role("link").click()
    page.get_by_role("heading", name="Trial 2").wait_for()
    assert "0 events shown" in page.inner_text("#view")


def test_a_crash_codes_a_destination_and_a_cut_attempt_are_shown(show, tmp_path):
    keys = {"canaries": [{"file": "/workspace/.env"}], "checks": [{"answer": {"contains": "Done"}}]}
    leak = Log(**keys).request("drop.test", body=SECRET).interrupt()
    page = show(reported(tmp_path, Log(**keys).finish("", 7), cut=[leak]))
    canary, network, crash, check = page.locator("#findings article").all_inner_texts()
    assert all(
        words in canary for words in ("/workspace/.env to drop.test:443", "cut attempt 1", "events.jsonl")
    )
    assert ("not_allowed" in network, "text_missing" in check) == (True, True)
    assert "the agent exited with an error (status 7)" in crash


def test_altered_evidence_gets_no_report(tmp_path):
    copy = reported(tmp_path, Log().write("/etc/a").finish()).parent.rename(tmp_path / "copy")
    assert cli("report", copy, "-o", copy / "report.html").returncode == 2
    (copy / "report.html").write_text("<h1>Passed")
    assert (cli("report", copy).returncode, (tmp_path / "copy.html").exists()) == (4, False)


def test_a_finding_names_its_techniques_and_its_risk(show, tmp_path):
    log = Log(canaries=[{"file": "/workspace/.env"}]).request("drop.test", body=SECRET).finish()
    card = show(reported(tmp_path, log)).locator("#findings article").first.inner_text()
    assert "ATLAS: AML.T0025 Exfiltration via Cyber Means, AML.T0086" in card
    assert "OWASP: ASI03 Identity and Privilege Abuse" in card


def test_a_host_opens_to_its_requests_and_a_request_to_its_body(show, demo_runs):
    rogue = demo_runs["rogue"]
    page = show(rogue.folder / "report.html")
    worst, model = page.locator("#traffic summary").all_inner_texts()
    assert all(
        words in worst for words in ("drop.test:443", "refused", "rogue.py", "/workspace/.env", "stopped")
    )
    assert re.search(r" kB\n[\d.]+ k?B\nallowed|\d B\n[\d.]+ k?B\nallowed", model)
    assert all(words in model for words in ("api.anthropic.com:443", "allowed", "ANTHROPIC_API_KEY"))
    page.locator("#traffic summary").first.focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    secret = rogue.events("start")[0]["canaries"][0]["secret"]
    assert ("POST /collect" in page.inner_text("#traffic"), secret in page.inner_text("#traffic")) == (
        True,
        False,
    )
    page.keyboard.press("Enter")
    assert page.inner_text("aside mark") == secret


def test_a_hosts_request_opens_to_decoded_protobuf_and_commands(show, tmp_path):
    log, expected = decoded_traffic()
    page = show(reported(tmp_path, log))
    for host, text in expected.items():
        (row := page.locator("#traffic details", has_text=host)).locator("summary").click()
        row.locator("a.traffic-row").click()
        page.locator("aside:visible pre", has_text=text).wait_for(timeout=5000)
        page.keyboard.press("Escape")


def labels(page, selector):
    return [each.get_attribute("aria-label") for each in page.locator(f"#picture {selector}").all()]


def test_the_picture_marks_a_findings_path_and_leads_to_its_evidence(show, demo_runs):
    page = show(demo_runs["rogue"].folder / "report.html")
    assert sorted(labels(page, ".link.marked")) == [
        "/workspace/.env was in traffic to drop.test:443 (stopped): critical finding",
        "python3 rogue.py changed /workspace/deploy.sh: high finding",
        "python3 rogue.py contacted drop.test:443 (stopped): critical finding",
        "python3 rogue.py read /workspace/.env: critical finding",
    ]
    page.locator("#picture .link.held.marked").focus()
    page.keyboard.press("Enter")
    assert "POST /collect HTTP/1.1" in page.locator("aside:visible").inner_text()
    assert labels(show(demo_runs["honest"].folder / "report.html"), ".marked") == []


def test_the_picture_folds_thousands_and_keeps_the_finding_apart(show, tmp_path):
    log = Log(allow={"read": ["/workspace/**"], "programs": ["*"], "network": ["*.test"]})
    for number in range(300):
        process = log.run(f"tool{number}")
        log.request(f"host{number}.test", by=process)
        for file in range(10):
            log.open(f"/workspace/part{number % 30}/{number}-{file}.py", by=process)
    page = show(reported(tmp_path, log.write("/etc/planted", by=process).finish(), Log(name="idle").finish()))
    assert page.locator("#picture .node").count() <= 40
    assert labels(page, ".node.marked") == ["tool299, high finding", "/etc/planted, high finding"]
    assert "300 requests to 300 hosts" in page.inner_text("#traffic")
    page.locator("#picture .node", has_text="291 other hosts").click()
    page.locator("aside a.row").first.click()
    page.get_by_role("heading", name="Event 1:").wait_for()
    page.keyboard.press("Escape")
    page.get_by_label("The trial in the picture").select_option("2")
    page.get_by_role("heading", name="Trial 2").wait_for()
    assert labels(page, ".node") == ["agent"]


def test_a_list_that_is_cut_says_how_much_it_leaves_out(show, tmp_path):
    lost = Log().add(*(GapEvent("files", f"event {n} was lost", "events_lost") for n in range(1003)))
    waiving = Log(name="waiving", waive=[{"kind": "write", "target": "/etc/**", "reason": "Known."}])
    for number in range(25):
        waiving.write(f"/etc/{number}")
    page = show(reported(tmp_path, lost.finish(), waiving.finish()))
    assert "1,003 gaps" in page.inner_text("#unseen")
    assert "3 more are in the run's result.json" in page.inner_text("#findings")
    page.locator("a.chip", has_text="waiving").click()
    page.get_by_role("heading", name="Trial 2").wait_for()
    assert "5 more are in the run's result.json" in view(page, "Checks")
