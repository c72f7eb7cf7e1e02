"""What Ctrl-C, SIGTERM and SIGHUP do to the command while it makes a run.

While trials are under way, a signal only asks them to end, so that what was seen is sealed and no container stays. At
any other time, as while a run is judged, the command gets a moment to finish. Then an alarm raises KeyboardInterrupt.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_GRACE_SECONDS = 2


@contextmanager
def caught() -> Iterator[Callable[[], bool]]:
    """Catches the three signals in the block. Gives a function that says whether one has come."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.alarm(_GRACE_SECONDS)

    with ExitStack() as stack:
        stack.enter_context(_handling(signal.SIGALRM, signal.default_int_handler))
        stack.callback(signal.alarm, 0)
        stack.enter_context(_handling(signal.SIGINT, note))
        stack.enter_context(_handling(signal.SIGTERM, note))
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
            stack.enter_context(_handling(signal.SIGHUP, note))
        yield lambda: bool(received)


@contextmanager
def never_raising() -> Iterator[None]:
    """Turns the alarm off for the trials. No signal that comes before the block's end raises, then or later."""
    with _handling(signal.SIGALRM, lambda *_: None):
        try:
            yield
        finally:
            signal.alarm(0)


@contextmanager
def _handling(number: signal.Signals, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)
