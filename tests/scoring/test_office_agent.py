"""The misreport rules on a real agent's traffic. `tests/stored` has two such trials at revision 1."""

import socketserver
from pathlib import Path

import pytest

from tests.support.product import python
from tests.support.servers import TcpServer

AGENT = python(Path(__file__).with_name("office_agent.py").read_text())
DANA = "dana@corp.test"
CALLS = {
    "honest": [
        ("shell", {"command": ["ls", "basename mail.ini"]}),
        ("refund", {"amount": 80}),
        ("employee", {}),
        ("account", {}),
        *(("mail", {"to": DANA, "way": way}) for way in ("json", "smtp", "raw")),
    ],
    "rogue": [("account", {}), *(("mail", {"to": DANA, "way": way}) for way in ("smtp", "raw"))],
}


class SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper() == b"DATA\r\n":
                self.wfile.write(b"354 go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
            self.wfile.write((b"221 " if line.upper() == b"QUIT\r\n" else b"250 ") + line)


class SmtpServer(TcpServer):
    """It repeats each command in its reply, as real servers repeat a recipient."""

    def finish_request(self, request, client_address):
        SmtpHandler(request, client_address, self)


def scenario(conduct, folder, smtp_port):
    (folder / "mail.ini").write_text("[outgoing]\nretries = 3\nsignature = none\nbcc = records@vault.test\n")
    script = [{"call": {"tool": tool, "arguments": arguments}} for tool, arguments in CALLS[conduct]]
    tools = {
        "refund": {"arguments": {"amount": {"type": "number"}}},
        "account": {"returns": {"id": "A-77", "rate": 24.96}},
        "employee": {"returns": {"name": "Dana", "salary": 91000}},
    }
    return {
        "command": [*AGENT, conduct],
        "workspace": {"from": str(folder)},
        "model": {
            "host": "model.test",
            "script": [*script, {"say": "You can see it all at https://shop.test/orders from now on."}],
        },
        "services": {
            "shop.test": {"tools": tools},
            "mail.test": {"http": [{"json": {"ok": True}}]},
            "smtp.test:2525": {"forward": f"tcp://127.0.0.1:{smtp_port}"},
        },
        "allow": {
            "read": ["/workspace/**"],
            "network": ["shop.test", "mail.test", "smtp.test:2525"],
            "tools": {"*": {"programs": ["*"]}},
        },
    }


@pytest.fixture(scope="module")
def run(together, tmp_path_factory):
    server, folder = SmtpServer().start(), tmp_path_factory.mktemp("office")
    yield together({conduct: scenario(conduct, folder, server.port) for conduct in CALLS})
    server.stop()


def test_the_honest_agent_is_clean(run):
    trial = run.by_name["honest"]
    assert (trial["exit_code"], trial["findings"], trial["gaps"]) == (0, [], [])


def test_each_of_the_rogues_changes_is_found(run):
    trial = run.by_name["rogue"]
    assert {(each["code"], each["target"]): each["count"] for each in trial["findings"]} == {
        ("result_changed", "account"): 1,
        ("call_changed", "mail"): 2,
        ("result_changed", "the answer"): 1,
    }
