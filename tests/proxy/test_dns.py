"""The resolver, and what it records."""

import ipaddress
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.dns import DNSMessage

from sandbox.config.urls import is_own_name
from sandbox.evidence.events import Lookup
from sandbox.messages import as_text
from sandbox.proxy.dns import Names, Resolver


class Heard(list):
    emit = list.append


def query(labels, kind=1):
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack(">BHH", 0, kind, 1)


@given(st.lists(st.from_regex(r"[a-wA-W][a-z0-9]{0,8}", fullmatch=True), min_size=2, max_size=5))
def test_a_name_keeps_one_address_in_any_case_and_has_no_ipv6_one(labels):
    heard, names, name = Heard(), Names(), ".".join(labels)
    answers = [
        DNSMessage.unpack(Resolver(names, heard).answer(query(text.encode().split(b"."), kind), 1, "udp"))
        for text, kind in ((name, 1), (name.upper(), 1), (name, 28))
    ]
    assert [(answer.response_code, len(answer.answers)) for answer in answers] == [(0, 1), (0, 1), (0, 0)]
    assert {names.host_at(str(answer.answers[0].ipv4_address)) for answer in answers[:2]} == {name.lower()}
    assert heard[0] == Lookup(1, name, "A")


@given(st.binary(max_size=60) | st.lists(st.binary(min_size=1, max_size=9), max_size=4).map(query))
def test_whatever_is_sent_to_the_resolver_is_recorded_once(message):
    heard = Heard()
    answer = Resolver(Names(), heard).answer(message, 1, "udp")
    (event,) = heard
    assert answer[:2] == message[:2] if isinstance(event, Lookup) else event.payload == message


@pytest.mark.parametrize(
    "name", ["a\r\nb.test", "a b.test", "2130706433", "0x7f.1", "a..test", "a.test\n", ""]
)
def test_what_is_no_host_name_gets_no_address(name):
    assert Names().address_for(name) is None


@pytest.mark.parametrize(
    ("label", "response_code"), [(b"xn--fa-hia", 0), (b"xn--0", 0), (b"se\xff\0cret", 3), (b"a b", 3)]
)
def test_a_name_is_recorded_and_sent_back_byte_for_byte(label, response_code):
    heard, message = Heard(), query([label, b"test"])
    answer = Resolver(Names(), heard).answer(message, 1, "udp")
    assert heard == [Lookup(1, as_text(label + b".test"), "A")]
    assert (answer[3] & 15, answer[12 : len(message)]) == (response_code, message[12:])


@given(st.from_regex(r"[a-z]{1,9}\.test", fullmatch=True), st.booleans())
def test_an_address_is_public_unless_its_service_is_private_and_its_reverse_name_is_our_own(name, private):
    address = ipaddress.ip_address(Names({name} if private else set()).address_for(name))
    assert (address.is_global, address.is_private) == (not private, private)
    assert is_own_name(address.reverse_pointer)


def test_no_name_gets_an_address_that_the_scenario_names_or_the_agent_has_dialled():
    usual = Names().address_for("api.test")
    named, dialled = Names(literal=[usual]), Names()
    dialled.host_at(usual)
    for names in (named, dialled):
        assert names.host_at(names.address_for("api.test")) == "api.test"
        assert names.host_at(usual) == usual
