"""The way to real hosts: which of them skip the proxy, and which CAs are enough."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from sandbox.proxy.upstream import is_listed, is_public
from sandbox.runner.preparation import upstream
from tests.support.product import shell
from tests.support.servers import WebServer, proxy_to

PEM = serialization.Encoding.PEM


@pytest.mark.parametrize(
    ("no_proxy", "covered", "not_covered"),
    [
        ("corp.test", ["corp.test", "a.b.corp.test"], ["notcorp.test", "corp.test.evil.test"]),
        (".corp.test", ["corp.test", "a.corp.test"], ["notcorp.test"]),
        ("*.CORP.test.", ["a.corp.test"], ["notcorp.test"]),
        ("a.test, b.test c.test,,", ["a.test", "b.test", "c.test"], ["d.test"]),
        ("a.test:443,b.test:8443", ["a.test"], ["b.test"]),
        ("192.0.2.0/25,198.51.100.7", ["192.0.2.9", "198.51.100.7"], ["192.0.2.200", "a.test", "::1"]),
        ("2.9,192.0.2.9:80,192.0.2.0/99", [], ["192.0.2.9"]),
        ("2001:db8::/48,[2001:db8:1::1]:443,::1", ["2001:db8::5", "2001:db8:1::1", "::1"], ["2001:db8:2::1"]),
        ("*", ["a.test", "192.0.2.9"], []),
        ("", [], ["a.test"]),
        (".", [], ["a.test"]),
    ],
)
def test_no_proxy_lists_names_suffixes_ports_and_ranges(no_proxy, covered, not_covered):
    assert [host for host in covered + not_covered if is_listed(host, 443, no_proxy)] == covered


@given(st.text("a1.:/[]*, "), st.sampled_from(["a.test", "192.0.2.9", "2001:db8::1"]))
def test_a_malformed_entry_does_not_hide_the_next(junk, host):
    assert is_listed(host, 443, f"{junk},{host}")


def test_the_variable_in_lower_case_comes_first(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "upper.test")
    monkeypatch.setenv("no_proxy", "")
    assert upstream("http://proxy.test", None).no_proxy == "upper.test"
    monkeypatch.setenv("no_proxy", "lower.test")
    assert upstream("http://proxy.test", None).no_proxy == "lower.test"


def issue(name, issuer=None, *, ca=True):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    signer, issuer_name = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    now, day = datetime.now(UTC), timedelta(1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    return key, builder.sign(signer, hashes.SHA256())


def server_context(folder, name, issuer):
    key, certificate = issue(name, issuer, ca=False)
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / name).write_bytes(private + certificate.public_bytes(PEM) + issuer[1].public_bytes(PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / name)
    return context


def test_an_issuing_ca_is_enough_and_private_or_listed_hosts_skip_the_proxy(sandbox, serve, tmp_path):
    root = issue("root.test")
    issuing, sibling = issue("issuing.test", root), issue("sibling.test", root)
    (tmp_path / "ca.pem").write_bytes(issuing[1].public_bytes(PEM))
    inside = serve(WebServer(tls=server_context(tmp_path, "inside.test", issuing)))
    other = serve(WebServer(tls=server_context(tmp_path, "other.test", sibling)))
    plain, proxy = serve(WebServer()), serve(WebServer(proxy_to(inside.port)))
    mixed, listed = f"mixed.test:{plain.port}", f"a.listed.test:{plain.port}"
    private = [f"inside.test:{inside.port}", f"other.test:{other.port}"]

    run = sandbox.run(
        shell(
            f"curl -s https://{private[0]}/ https://{private[1]}/ http://{listed}/;"
            f"curl -s http://{mixed}/private http://{mixed}/public"
        ),
        *("--upstream-ca", tmp_path / "ca.pem", "--upstream-proxy", f"http://user:pw@127.0.0.1:{proxy.port}"),
        env={"no_proxy": "", "NO_PROXY": "localhost,.listed.test"},
        allow={
            "programs": ["curl"],
            "network": [
                *({"host": host, "private": True} for host in private),
                {"host": mixed, "paths": ["/private"], "private": True},
                {"host": mixed, "paths": ["/public"]},
                listed,
            ],
        },
    )

    assert (len(inside.requests), other.requests) == (1, [])
    assert [request.path for request in proxy.requests] == [f"http://{mixed}/public"]
    assert [(r.path, r.headers["proxy-authorization"]) for r in plain.requests] == [("/private", None)]
    untrusted, guarded = run.events("unreached")
    assert "certificate verify failed" in untrusted["reason"]
    assert guarded["private"]


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "169.254.169.254",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_private_addresses_are_known_in_every_dress(address):
    assert not is_public(address)
    assert is_public("64:ff9b::101:101")
