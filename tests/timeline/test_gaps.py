"""Each way in which the events show that something went unseen."""

import pytest

from sandbox.evidence import events as e
from tests.support.logs import AGENT, Log, codes


def without(log, unwanted):
    log.events = [event for event in log.events if not unwanted(event)]
    return log


def raw(content):
    return lambda log: log.add(
        e.Connect(1, AGENT, "db.test", 22), e.Stream(1, "tcp", log.blob(content))
    ).finish()


CASES = {
    "sensor_untested": lambda log: without(log.finish(), lambda event: event == e.Ready("dns")),
    "sensor_not_ended": lambda log: without(log.finish(), lambda event: event == e.Ended("files")),
    "log_cut_short": lambda log: without(log.finish(), lambda event: isinstance(event, e.Finish)),
    "never_ran": lambda log: without(log, lambda event: True),
    "encrypted_stream": raw("SSH-2.0-OpenSSH"),
    "request_in_stream": raw("x\nPOST /a HTTP/1.1\r\n"),
    "mcp_in_stream": raw('{"method": "tools/call"}'),
    "invalid_http": lambda log: log.add(
        e.Connect(1, AGENT, "db.test", 22), e.Stream(1, "unparsed", None)
    ).finish(),
    "trust_refused": lambda log: log.add(
        e.Connect(1, AGENT, "db.test", 22), e.Handshake(1, None, "rejected")
    ).finish(),
    "service_unreached": lambda log: log.request("shop.test", status=502, unreached="refused").finish(),
    "service_hung_up": lambda log: log.request("shop.test", status=None, cut_by="server").finish(),
    "recorded": lambda log: log.add(e.GapEvent("files", "an event was lost")).finish(),
}


@pytest.mark.parametrize("code", CASES)
def test_a_gap_has_its_code_and_is_no_pass(tmp_path, code):
    log = Log(
        allow={"network": ["db.test:22", "shop.test"]},
        services={"shop.test": {"forward": "http://127.0.0.1:1"}},
    )
    trial = CASES[code](log).judged(tmp_path)
    assert (codes(trial["gaps"]), trial["findings"], trial["passed"]) == ([code], (), False)


def test_repeats_fold_by_code_and_subject(tmp_path):
    log = Log(allow={"network": ["a.test", "b.test"]})
    for number, host in enumerate(["a.test", "b.test", "a.test"], 1):
        log.add(e.Connect(number, AGENT, host, 443), e.Handshake(number, host, "rejected"))
    gaps = log.finish().judged(tmp_path)["gaps"]
    assert [(gap["subject"], gap["count"]) for gap in gaps] == [("a.test", 2), ("b.test", 1)]
