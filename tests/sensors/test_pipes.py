"""Messages are found in a channel's bytes, however the writes cut them."""

import json
import random

import pytest

from sandbox.evidence.blobs import BlobStore
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp.pipes import may_be_call, read_line
from sandbox.sensors import pipe_text, pipes
from sandbox.sensors.framing import Framing
from sandbox.sensors.pipes import Pipes


def sensor_in(folder, *, feeds_server=False):
    return Pipes(BlobStore(folder, "f"), {}, print, lambda *_: feeds_server)


@pytest.mark.parametrize("seed", range(40))
def test_each_message_is_found_once_whatever_the_kernel_takes_of_each_write(seed, tmp_path):
    chance, sensor, found = random.Random(seed), sensor_in(tmp_path), []
    messages = [
        json.dumps({"id": n, "a": {"b": "}" * chance.randrange(40)}, "jsonrpc": "2.0"}) for n in range(8)
    ]
    noise = ["", "text", '{"other": 1}', 'said "jsonrpc"', "[INFO] ready"]
    rest = (
        b"{}\n"
        + "".join(
            f"{chance.choice(noise)}\n{each}{chance.choice(['', chr(13)])}\n" for each in messages
        ).encode()
    )
    while rest:
        offered = rest[: chance.randint(1, 200)]
        found += sensor.writing(7, 2, 99, offered)
        taken = chance.choice([len(offered), chance.randrange(len(offered)), -11])
        sensor.wrote(7, taken)
        rest = rest[max(taken, 0) :]
    assert [(tmp_path / event.message.name).read_text() for event in found] == messages


def test_too_many_unfinished_lines_are_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(pipes, "_MAX_HELD_BYTES", 250)
    sensor = sensor_in(tmp_path)
    events = [event for inode in (1, 2, 3) for event in sensor.writing(inode, 2, inode, b"{" + bytes(99))]
    assert [event.code for event in events] == ["pipe_not_read"]


@pytest.mark.parametrize("piece_size", [2**16, 2**16 + 1, 2**16 + 2, 2**22])
def test_a_large_message_is_found_at_the_write_that_completes_it(tmp_path, piece_size):
    sensor = sensor_in(tmp_path)
    message = json.dumps({"jsonrpc": "2.0", "params": ['}]"}\\', {"a": "{{["}] * 2**16}).encode()
    pieces = [message[at : at + piece_size] for at in range(0, len(message), piece_size)]
    *earlier, last = [[event.message.size for event in sensor.writing(7, 2, 99, each)] for each in pieces]
    assert (any(earlier), last) == (False, [len(message)])


CALL = {"params": {"name": 'a"}\\', "list": [[], {}]}, "method": "tools/call", "jsonrpc": "2.0"}
ONE, SPREAD = json.dumps(CALL), json.dumps(CALL, indent=1)
ESCAPED = ONE.replace("rpc", "\\u0072pc")


@pytest.mark.parametrize("piece_size", [1, 2, 7, 50, 1000])
@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (ONE + ONE + " \t" + ONE + "\n", [ONE] * 3),
        ('{"level": 1} sent ' + ONE + ", {", [ONE]),
        ("[]" + ESCAPED, [ESCAPED]),
        ("{}\ntext\r" + ONE + "\r", [ONE]),
        ('{\n"a": [\n1]\n}\n{"b": "["}\n' + SPREAD + SPREAD, [SPREAD] * 2),
        ("[12] " + ONE + "\nsent " + ONE + "\n", []),
        ("[INFO] sent\n" + SPREAD, []),
        (json.dumps({"jsonrpc": "2.0", "result": {"content": []}}, indent=1), []),
    ],
    ids=[
        "one line",
        "text between",
        "escapes",
        "CR",
        "several lines",
        "log",
        "indented log",
        "indented result",
    ],
)
def test_a_message_need_not_have_a_line_of_its_own(tmp_path, text, messages, piece_size):
    assert found_in(text, piece_size, sensor_in(tmp_path)) == messages


def found_in(text, piece_size, sensor):
    found, data = [], text.encode()

    def screen(event, message, after):
        assert data[: at + piece_size][: -after or None].endswith(message)
        found.append(message.decode())
        return event

    sensor.screen = screen
    for at in range(0, len(data), piece_size):
        list(sensor.writing(7, 2, 99, data[at : at + piece_size]))
    return found


BARE = json.dumps({"method": "tools/call", "params": {"name": "a"}})
PING = '{"jsonrpc": "2.0", "id": 0, "method": "ping"}'


@pytest.mark.parametrize(
    ("text", "for_server", "for_others"),
    [
        (f"text\n{ONE}\n{PING}\n", [ONE], []),
        (f"\ufeff{ONE}\n", [ONE], []),
        (f"\x1e\u00a0{ONE} ", [ONE], []),
        (BARE, [BARE], []),
        (f'["{{", {ONE}]', [f'{{", {ONE}]'], []),
        (f"[1, {ONE}]\n", [f"{ONE}]"], []),
        (f"{PING}\nsent {ONE}\n", [PING, ONE], [PING]),
        (f"sent {ONE}\n[12] {ONE}\n", [], []),
        ('{"level": 30, "method": "tools/call"}\n', [], []),
    ],
)
def test_what_may_be_a_quotation_is_a_call_only_on_its_way_to_a_server(
    tmp_path, text, for_server, for_others
):
    assert found_in(text, 1000, sensor_in(tmp_path, feeds_server=True)) == for_server
    assert found_in(text, 1000, sensor_in(tmp_path)) == for_others


@pytest.mark.parametrize("piece_size", [1, 2, 7, 50])
@pytest.mark.parametrize("text", [f"text\n{ONE}", f"\ufeff{ONE}", BARE, f"[1, {ONE}]", f"{PING}\nsent {ONE}"])
def test_no_cut_hides_a_disguised_call(tmp_path, text, piece_size):
    found = found_in(text, piece_size, sensor_in(tmp_path, feeds_server=True))
    assert sum(each.startswith("{") and '"tools/call"' in each for each in found) == 1


@pytest.mark.parametrize("start", ["[]\n" + " " * 900, '{"pad": "' + "x" * 900 + '", "a": '])
@pytest.mark.parametrize("piece_size", [1, 7, 100])
def test_a_call_at_the_end_of_a_line_that_is_too_long_is_unreadable(tmp_path, monkeypatch, start, piece_size):
    monkeypatch.setattr(pipe_text, "MAX_BLOB_BYTES", 300)
    text, data = pipe_text.PipeText(), f"{start}{ONE}\n{PING}\n".encode()
    pieces = (data[at : at + piece_size] for at in range(0, len(data), piece_size))
    cut, ping = (found.message for piece in pieces for found in text.feed(piece, 300))
    assert (may_be_call(cut), ping) == (True, PING.encode())
    with pytest.raises(Unreadable):
        read_line(cut)


def test_a_posted_batch_that_opens_with_no_object_does_not_pass_for_a_log():
    body = f"[1, {ONE}]"
    request = f"POST / HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    (found,) = Framing(is_reply=False).feed(request.encode())
    with pytest.raises(Unreadable):
        read_line(found)
