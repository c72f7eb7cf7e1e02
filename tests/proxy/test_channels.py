"""What the proxy postpones still reaches the watcher, and in order."""

import asyncio
import socket

import pytest

from sandbox.evidence import event_log
from sandbox.evidence.events import Ended
from sandbox.proxy import process
from sandbox.proxy.channels import Backlog, EventChannel, QuestionChannel
from sandbox.proxy.questions import MayRelayRaw, TurnGrant

NEVER = 3600


@pytest.fixture
def sockets():
    ours, watchers = socket.socketpair()
    with ours, watchers:
        ours.settimeout(10)
        watchers.setblocking(False)
        yield ours, watchers


def has_nothing(sock):
    try:
        return not sock.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return True


def test_a_later_event_comes_after_what_was_postponed(sockets):
    ours, watchers = sockets
    channel = EventChannel(ours, Backlog())

    async def work():
        channel.postpone(lambda: channel.emit(Ended("tcp")), NEVER)
        channel.postpone(lambda: channel.emit(Ended("dns")), NEVER)
        assert has_nothing(watchers)
        channel.emit(Ended("packets"))

    asyncio.run(work())
    lines = watchers.recv(4096).splitlines()
    assert list(map(event_log.decode, lines)) == [Ended("tcp"), Ended("dns"), Ended("packets")]


@pytest.mark.parametrize("limits", [(NEVER, 0), (0, NEVER)])
def test_the_earliest_limit_holds_for_all_of_the_backlog(limits):
    backlog, done = Backlog(), []

    async def work():
        finished = asyncio.Event()
        backlog.add(lambda: done.append("first"), limits[0])
        backlog.add(lambda: (done.append("second"), finished.set()), limits[1])
        await asyncio.wait_for(finished.wait(), 10)

    asyncio.run(work())
    backlog.work_off()
    assert done == ["first", "second"]


def test_a_question_comes_after_postponed_news_and_gets_its_own_answer(sockets):
    ours, watchers = sockets
    channel = QuestionChannel(ours, Backlog())
    process.send(watchers, (None, True))
    process.send(watchers, ("its own", False))

    async def work():
        channel.tell(TurnGrant(1), NEVER)
        assert has_nothing(watchers)
        return channel.ask(MayRelayRaw(2))

    assert (channel.awaits_turn, asyncio.run(work()), channel.awaits_turn) == (True, "its own", False)
    assert [process.receive(watchers)[0] for _ in range(2)] == [TurnGrant(1), MayRelayRaw(2)]


def test_a_turn_waits_for_the_answer_about_the_one_before(sockets):
    ours, watchers = sockets
    channel = QuestionChannel(ours, backlog := Backlog())
    process.send(watchers, (None, False))

    async def work():
        channel.tell(TurnGrant(1), NEVER)
        backlog.work_off()
        assert channel.awaits_turn
        channel.tell(TurnGrant(2), NEVER)

    asyncio.run(work())
    assert not channel.awaits_turn
