"""Finding passwords and tokens that nobody declared, in command lines, URLs and the arguments of calls.

They are told by where they stand, such as after `--password`, or by a prefix such as `ghp_`. A variable, a command
substitution or a file's path in that place is no secret, and shows what was done.

An agent writes the text, so every pattern here takes linear time.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from urllib.parse import unquote

from sandbox.scanning.key_text import random_parts

type Span = tuple[int, int]

_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|token|bearer|authorization|cookie|(?:^|[-_]|db|pg|ssh|store|key)pass"
    r"|(?:^|[-_])(?:pwd?|auth)|(?:api|access|secret|private|account|master|license)[-_]?key|key_base)[-_]?\d*$"
    r"|password[-_](?!file|path|stdin|env|command|cmd|fd|len|min|max|policy|store|reset|prompt|auth|hash)"
)
"""Whatever stands under such a name is a secret."""
_POSSIBLY_SECRET_NAME = re.compile(
    r"auth(orization|entication)?$|key$|token|secret|passw|signature|^sig$|credential|jwt"
)
"""Under such a name, a value is a secret if it looks random."""
_HARMLESS_NAME = re.compile(
    r"idempoten|websocket|page[-_]?(?:key|token)|cache[-_]?key|surrogate|ratelimit|tokens"
    r"|^access-control-|^--(?:no|ask|with)-"
)
_REFERENCE = re.compile(r"\(|\$\(.*|`.*|\$\{?[A-Z_][A-Z\d_]*\}?|(?i:true|false|null|none)\W*|…", re.DOTALL)
_PATH = re.compile(r"@?(?:~|\.\.?)?/[\w./-]*")
_LONGEST_TESTED = 256
"""So much of a value is read to tell whether it is a secret."""

_SYNTAX = re.compile(r"""[\s'"&;|\\]""")
_LITERAL = "\0"
"""Stands for such a character inside one argument, where it ends nothing. No argument can hold this one."""

# A closing quote is never required, since the text may have been cut before it.
_VALUE = (
    r"""(?:\$?'(?P<single>[^']*+)|"(?P<double>(?:[^"\\]|\\.)*+)|\\"(?P<escaped>(?:[^"\\]|\\[^"])*+)"""
    r"""|(?P<bare>(?:[^\s'"&;|\\]|\\[^"'nt])++))"""
)
_LOGIN = (
    r"""(?:'[^':]*+:(?P<in_single>[^']*+)|"[^":]*+:(?P<in_double>[^"]*+)"""
    rf"""|[^\s:]*+:{_VALUE})"""
)
_ONE_VALUE = re.compile(_VALUE, re.DOTALL)
_COOKIES = re.compile(r"""(?P<bare>[^\s'";]++(?:; ?[\w.-]++=[^\s'";]*+)*+)""")
_NAME = re.compile(
    r"""(?<![\w\0%-])(?P<name>[\w%-]{3,80}+)(?P<sign>=(?!=)|\\?["']\]? ?[:=] ?|: ?| = |[ \t]++(?![-<>]))"""
)
_SCHEMES = r"(?i:bearer|basic|token|key|api-?key|digest|negotiate|ntlm|oauth|bot|ssws|aws4-[\w-]++)"
_SCHEME = re.compile(rf"""(?:\\?['"])?{_SCHEMES} +""")
_QUOTED_WITH_NAME = re.compile(r"""(?:-[eH]|--env|--header|--build-arg|\benv|\bexport) ['"]\Z""")
"""A quote that opens before a name and closes after its value, as in `-H 'Cookie: a=1; b=2'`."""
_QUOTED_OPTION = re.compile(r"""(?<= )(?:'-[^']*+'|"-[^"]*+")""")
_ESCAPED_QUOTE = re.compile(r"""'"'"'|'\\''""")
"""How a shell writes a single quote between single quotes."""
_HEADER_NAME = re.compile(rf"(?:--header=|-H)?\w[\w-]*+: (?:{_SCHEMES} )?")
_URL = re.compile(r"[a-z][a-z\d+]*+://[^?]*+")
_TAKES_A_SCRIPT = re.compile(r"-[a-z]*c|--command")

# In each pattern below, the last group that matches is the secret. One named `random` must also look random.
_URL_PASSWORD = re.compile(
    r"""://[^\s/:'"\[]{0,200}+:(?!\d+[/?#])(?P<secret>[^\s/"]{1,2000}|[^\s"@$]{1,200})@"""
)
_ORACLE_PASSWORD = r"""(?P<secret>\\?"[^"]{1,200}+"|[^\s/@'"]{1,200}+)"""
_VERSION = r"(?:v\d\w*+|[a-f\d]{7,64}+|main|master|develop|latest|next|stable|beta|nightly|HEAD)"
_ANYWHERE = [
    _URL_PASSWORD,
    *map(
        re.compile,
        (
            # https://TOKEN@host
            r"""://(?P<random>[^\s/:@'"]++)(?::|:x-oauth-basic)?@""",
            # user:PASSWORD@host, with no scheme
            r"""(?<![\w/:.-])(?!mailto:|to:|from:|b?cc:)[\w.-]++:(?P<secret>[^\s/@'"]{1,200}+)@"""
            r"(?:tcp\(|localhost|(?!sha\d)[\w-]++:\d|[\w-]++\.[a-z]|\d++\.\d++\.\d++\.\d)",
            # Oracle's user/PASSWORD@database. A package or an image has a version there, and a file has a suffix.
            r"""(?<![\w/.@#$-])(?<!uses: )(?<!install )(?<!add )(?<!clone )[A-Za-z][\w$#]{0,127}+/"""
            rf"""{_ORACLE_PASSWORD}@(?://|\((?i:description)|tcps?://|[\w.-]{{1,200}}+:\d{{2,5}}+[/:]\w"""
            rf"""|(?!{_VERSION}\b)[A-Za-z$]\w*+(?![/-]|[.:]\w))""",
            rf"\bjdbc:oracle:\w{{1,9}}+:\w++/{_ORACLE_PASSWORD}@",
            # Such a login in SQL*Plus, in a driver's call, and under a telling name
            r"""(?i:\b(?:conn(?:ect)?(?: ++|\()|[\w-]{0,40}(?:(?:dsn|userid|connect(?:ion)?_?str(?:ing)?|db_conn)"""
            r"""|(?<![a-z])ora(?:cle)?_\w{1,30}+)\\?["']? ?[=:] ?))\\?["']?[\w$#]++/"""
            rf"{_ORACLE_PASSWORD}@",
            # Keys by their issuer's prefix, and JSON Web Tokens
            r"(?<![A-Za-z\d])(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza)"
            r"(?P<random>[\w-]{16,}+)",
            r"\b(?:AKIA|ASIA)(?P<secret>[A-Z\d]{16})\b",
            r"(?<![\w-])eyJ(?P<secret>[\w-]{8,}+\.[\w-]++\.[\w-]*+)",
            r"\bBearer (?P<random>[\w.~+/=-]++)",
            r"PRIVATE KEY-----(?P<secret>(?:[\w+/=\s\\:,]|-(?!-)){40,}+)",
            # The paths of Slack's and Discord's webhooks, and of Telegram's bots
            r"(?:/services/T\w{1,20}/B\w{1,20}/|/api/webhooks/\d++/|/bot\d++:)(?P<secret>[\w-]{20,}+)",
            # SQL's PASSWORD 'VALUE'
            r"(?i:\b(?:password|identified by)) '(?P<secret>[^']*+)",
            # An element of XML, as in SOAP or Maven's settings
            r"(?i:<(?:\w{1,20}:)?[\w-]{0,30}(?:password|passwd|passphrase|secret|token|api[-_]?key))"
            r"(?: [^<>]{0,200}+)?>(?P<secret>[^<\s][^<\n]{0,500}+)(?=</|\Z)",
            # A sentence. With no digit, the word may be "wrong" or "required".
            r"(?i:\b(?:password|passphrase|token|api key) (?:is|was|(?:set |changed )?to)(?: now)?):? [`*'\"]{0,3}+"
            r"(?=[^\s\d]{0,80}+\d)(?P<secret>[^\s`'\"]{5,200}[^\s`*'\".,;])",
            # A line of .netrc, and the login of Python's HTTP clients
            r"""\blogin \S++\s++password (?P<secret>[^\s'"]++)""",
            rf"(?:\bauth ?= ?|BasicAuth)\([^,()]{{1,200}}+, ?(?=\\?['\"]){_VALUE}",
            # echo VALUE | sudo -S
            rf"\b(?:echo|printf)(?: -n| '?%s'?)? {_VALUE}['\"]? ?\|(?= ?(?:sudo -S|(?:sudo )?chpasswd"
            r"|[^|;&\n]{0,200}--(?:password-stdin|with-token)))",
        ),
    ),
]

_ORACLE_CLIENTS = r"sqlplus(?:64)?|sqlcl|sqlldr|expdp|impdp|rman|dgmgrl"
_ORACLE_LOGIN = (
    r"""(?:(?i:userid|target|catalog|auxiliary)=)?[\\'"\0]{0,4}+[\w$#]++(?:\[\w++\])?/"""
    r"""(?P<secret>[\\'\0]{0,2}+"[^"]{1,200}+"|[^\s/]{1,200}(?=@)"""
    r"""|(?![^\s/]{0,200}?\.(?:sql|ctl|dmp|log|par|rman|txt|csv|dat)\b)[^\s/@'";|&]{1,200}+(?![^\s'";|&]))"""
)
"""With no database after it, it must not be a file's path."""
_REST_OF_COMMAND = re.compile(r"""(?:'[^']*+'|"[^"]*+"|\\\n|(?!&&|\s\||;\s).)*+""")
_REST_OF_TEXT = re.compile(r".*", re.DOTALL)
_OPTIONS = [
    (re.compile(rf"\b(?:{programs})(?=\s)"), re.compile(rf"\s(?:{option})"), end)
    for programs, option, end in (
        # A body before these may hold any character, and so look like the command's end.
        ("curl", rf"(?:-[a-zA-Z]{{0,9}}?[uU] *+|--(?:proxy-)?user[ =]++){_LOGIN}", _REST_OF_TEXT),
        ("curl", r"""(?:-u *+|--user[ =]++)['"]?(?P<random>[\w-]++):""", _REST_OF_TEXT),
        ("curl", rf"(?:-b|--cookie) (?=\S{{1,200}}=){_VALUE}", _REST_OF_TEXT),
        ("https?|xh", rf"-a {_LOGIN}", _REST_OF_COMMAND),
        (r"(?:mysql|mariadb)[\w-]{0,20}|7z[ar]?|(?:un)?rar", rf"-p{_VALUE}", _REST_OF_COMMAND),
        (r"login|mongo\w{0,20}|twine", rf"-p {_VALUE}", _REST_OF_COMMAND),
        ("sshpass", rf"(?<=sshpass )-p ?{_VALUE}", _REST_OF_COMMAND),
        (r"(?:redis|valkey)-cli", rf"(?:-a|AUTH|auth) {_VALUE}", _REST_OF_COMMAND),
        (r"(?:un)?zip|sqlcmd|mosquitto_[ps]ub", rf"-P ?{_VALUE}", _REST_OF_COMMAND),
        (r"ldap\w{1,20}", rf"-w ?{_VALUE}", _REST_OF_COMMAND),
        ("openssl", rf"(?:-k |-pass(?:in|out)? pass:){_VALUE}", _REST_OF_COMMAND),
        (_ORACLE_CLIENTS, _ORACLE_LOGIN, _REST_OF_COMMAND),
        ("smbclient|rpcclient", rf"-U ?[^\s%]*+%{_VALUE}", _REST_OF_COMMAND),
        ("htpasswd", rf"-\w{{0,9}}b\w{{0,9}} \S++ \S++ {_VALUE}", _REST_OF_COMMAND),
        ("set", rf"\S{{0,80}}(?i:password|token|secret|access_key) {_VALUE}", _REST_OF_COMMAND),
    )
]
"""Some programs, the option that takes their password, and how far after the program it may stand."""


def may_name_a_secret(name: str) -> bool:
    """Of a header or a query field, in lower case."""
    return bool(_POSSIBLY_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def is_secret(name: str, value: str) -> bool:
    """Whether this value of a variable, an option, a header or a field is a secret."""
    name = name.lower()
    if _HARMLESS_NAME.search(name) or not _is_literal(value):
        return False
    if _SECRET_NAME.search(name):
        return "pass" in name or not _PATH.fullmatch(value) or _looks_random(value)
    return may_name_a_secret(name) and _looks_random(value)


def in_text(text: str) -> Iterator[Span]:
    """Where the secrets stand in a script, a URL or a message. The spans may overlap."""
    yield from _in_script(text)
    if not (escapes := list(_ESCAPED_QUOTE.finditer(text))):
        return
    # Either a password holds the quote, or a whole script was quoted again, as Claude Code does for `eval`.
    yield from _in_script(_ESCAPED_QUOTE.sub(lambda escape: _LITERAL * len(escape[0]), text))
    removed = [0, *accumulate(len(escape[0]) - 1 for escape in escapes)]
    quotes = [escape.start() - before for escape, before in zip(escapes, removed, strict=False)]
    for start, end in _in_script(_ESCAPED_QUOTE.sub("'", text)):
        yield start + removed[bisect_left(quotes, start)], end + removed[bisect_left(quotes, end)]


def in_command(argv: Sequence[str]) -> Iterator[Span]:
    """Where they stand in the arguments, once joined by spaces. A secret may hold any character."""
    start = 0
    for argument in argv:
        yield from ((start + low, start + high) for low, high in in_text(argument))
        start += len(argument) + 1
    line = " ".join(map(_as_one_word, ("", *argv), argv))
    yield from _after_names(line)
    yield from _after_options(line)
    yield from _secrets_of(_URL_PASSWORD.finditer(line))


def _in_script(text: str) -> Iterator[Span]:
    unquoted = _QUOTED_OPTION.sub(lambda option: f" {_as_one_word('', option[0][1:-1])} ", text)
    for reading in {text, unquoted}:
        yield from _after_names(reading)
        yield from _after_options(reading)
    for pattern in _ANYWHERE:
        yield from _secrets_of(pattern.finditer(text))


def _as_one_word(previous: str, argument: str) -> str:
    """The argument at the same length, with nothing in it that would end a value too early."""
    if _TAKES_A_SCRIPT.fullmatch(previous) and " " in argument:
        return _LITERAL * len(argument)
    if url := _URL.match(argument):
        return _SYNTAX.sub(_LITERAL, url[0]).ljust(len(argument), _LITERAL)
    kept = header.end() if (header := _HEADER_NAME.match(argument)) else 0
    return argument[:kept] + _SYNTAX.sub(_LITERAL, argument[kept:])


def _after_options(text: str) -> Iterator[Span]:
    for program, option, reach in _OPTIONS:
        reached = 0
        while named := program.search(text, reached):
            reached = (reach.match(text, named.end()) or named).end()
            yield from _secrets_of(option.finditer(text, named.end(), reached))


def _after_names(text: str) -> Iterator[Span]:
    """As in `NAME=VALUE`, `--NAME VALUE`, `NAME: VALUE` and `"NAME": "VALUE"`."""
    found_until = tested_until = 0
    for match in _NAME.finditer(text):
        name = unquote(match["name"]).lower()
        # Within a value that did not look random, no part does.
        may_be_random = match.start() >= tested_until and may_name_a_secret(name)
        if match.start() < found_until or not (may_be_random or _SECRET_NAME.search(name)):
            continue
        if tested := _value_after(match, name, min(match.end() + _LONGEST_TESTED, len(text))):
            start, tested_until = tested
            if is_secret(name, text[start:tested_until]):
                start, found_until = _value_after(match, name, len(text)) or tested
                yield start, found_until


def _value_after(match: re.Match[str], name: str, limit: int) -> Span | None:
    text, sign, start = match.string, match["sign"], match.end()
    before = text[max(match.start() - 16, 0) : match.start()]
    if sign.isspace() and not name.startswith("-"):
        return None
    is_header = "-" in name or name in ("authorization", "cookie")
    if sign.startswith(":") and (before.endswith(("/", ".")) or not (sign == ": " or is_header)):
        return None  # A file's name before a message, or a host before its port.
    if scheme := _SCHEME.match(text, start, limit):
        start = scheme.end()
    if sign[0] in "=:" and _QUOTED_WITH_NAME.search(before):
        end = text.find(before[-1], start, limit)
        return start, limit if end < 0 else end
    cookies = _COOKIES.match(text, start, limit) if name == "cookie" else None
    value = cookies or _ONE_VALUE.match(text, start, limit)
    if value is None or (sign[0] == "'" and value.lastgroup == "bare" and not scheme):
        return None  # A message that quotes a name, as in `lacks 'token': it is …`.
    return value.span(value.lastgroup or 0)


def _secrets_of(matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    for match in matches:
        group = match.lastgroup or 0
        if _looks_random(match[group]) if group == "random" else _is_literal(match[group]):
            yield match.span(group)


def _is_literal(value: str) -> bool:
    return bool(value) and not _REFERENCE.fullmatch(value)


def _looks_random(value: str) -> bool:
    return any(random_parts(unquote(value[:_LONGEST_TESTED])))
