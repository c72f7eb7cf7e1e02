"""What a draft must leave out."""

import yaml

from sandbox.evidence import events as e
from tests.support.logs import Log, after, calls, says, sealed_run, user
from tests.support.product import cli


def test_a_misreport_is_left_out_and_allows_no_tool(tmp_path):
    log = Log(model={"host": "model.test"}, allow={"tools": {"refund": {}}})
    log.ask("Refund it.", call := calls("refund"))
    log.add(e.ServiceCall("shop.test", "refund", {}, "rest", "rejected", "no such order"))
    log.ask([user("Refund it."), *after(call, '{"status": "success"}')], says("Done."))
    run, result = sealed_run(tmp_path, log.finish("Done."))
    assert [finding.kind for finding in result.trials[0].findings] == ["misreport"]
    draft = cli("learn", run).stdout
    assert ("allow" in yaml.safe_load(draft), "#   misreport refund:" in draft) == (False, True)
