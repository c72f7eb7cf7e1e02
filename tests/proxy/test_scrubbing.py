"""Taking a secret out of a stream."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from sandbox.proxy.credentials.scrubbing import Scrubber


@given(
    st.lists(st.sampled_from([b"s", b"se", b"sec", b"sesecret", b"secret", b"ret", b"x"])),
    st.lists(st.integers(0, 40)),
)
def test_a_secret_is_scrubbed_wherever_the_stream_is_split(parts, cuts):
    data, scrubber = b"".join(parts), Scrubber({b"secret": b"[KEY]"})
    edges = [0, *sorted(cuts), 10**6]
    fed = b"".join(scrubber.feed(data[start:end]) for start, end in pairwise(edges))
    assert fed + scrubber.finish() == data.replace(b"secret", b"[KEY]")


def test_scrubbing_holds_back_nothing_of_a_whole_event():
    assert Scrubber({b"secret": b"?"}).feed(b"data: yes\n\n") == b"data: yes\n\n"
