"""Real clients accept the boundary's CA, or their refusal is a gap that says why."""

import shutil

import pytest

from tests.support.product import ROOT, TOOLBOX, docker, python, shell

DOCS = {
    "image": TOOLBOX,
    "services": {"docs.test": {"http": [{"text": "reached"}]}},
    "allow": {"network": ["docs.test"], "programs": ["*"]},
}
URL = "https://docs.test/"
NODE = f"node -e \"require('https').get('{URL}', r => r.pipe(process.stdout))\""
CLIENTS = {
    "curl": f"curl -sS {URL}",
    "urllib": f"python3 -c \"import urllib.request as u; print(u.urlopen('{URL}').read().decode())\"",
    "requests": f"python3 -c \"import requests; print(requests.get('{URL}').text)\"",
    "httpx": f"python3 -c \"import httpx; print(httpx.Client(http2=True).get('{URL}').text)\"",
    "pip": f"python3 -c \"from pip._vendor import requests; print(requests.get('{URL}').text)\"",
    "aiohttp": f"""python3 -c "import aiohttp, asyncio
async def main():
    async with aiohttp.request('GET', '{URL}') as reply: print(await reply.text())
asyncio.run(main())" """,
    "git": f"git ls-remote {URL}repo.git 2>&1 | grep -q -e certificate || echo reached",
}


@pytest.mark.parametrize("prefix", ["", "env -i PATH=/usr/bin "])
def test_common_clients_connect_even_with_an_emptied_environment(sandbox, prefix):
    run = sandbox.run(shell("\n".join(f"{prefix}{command}; echo" for command in CLIENTS.values())), **DOCS)
    run.assert_clean()
    assert run.answer.split() == ["reached"] * len(CLIENTS)


def test_node_connects_by_its_variable(sandbox):
    run = sandbox.run(shell(NODE), **DOCS)
    run.assert_clean()
    assert run.answer == "reached"


def test_node_without_its_variable_is_a_gap_that_names_the_cause(sandbox):
    own_roots = (
        "{ca: require('tls').rootCertificates}"  # Debian's Node also reads the system's; Node's own doesn't.
    )
    code = f"require('https').get('{URL}', {own_roots}).on('error', error => console.log(error.code))"
    run = sandbox.run(["env", "-i", "/usr/bin/node", "-e", code], **DOCS)
    assert (run.status, run.answer) == (3, "UNABLE_TO_VERIFY_LEAF_SIGNATURE")
    assert "trust refused for docs.test" in run.gaps[0]
    assert "NODE_EXTRA_CA_CERTS" in run.gaps[0]


def test_a_client_that_refuses_the_ca_is_a_gap_and_gets_no_tunnel(sandbox):
    code = """
        import socket, ssl
        try: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(socket.create_connection(("docs.test", 443)), server_hostname="docs.test")
        except ssl.SSLError: print("refused")
    """
    run = sandbox.run(python(code), **DOCS)
    assert (run.status, run.answer) == (3, "refused")
    assert "trust refused for docs.test" in run.gaps[0]


def test_a_second_client_in_a_program_that_hangs_up_without_an_alert_is_a_gap(sandbox):
    code = f"""
        const https = require('https');
        https.get('{URL}', () => https.get('https://other.test/', {{ca: require('tls').rootCertificates}})
            .on('error', () => setTimeout(process.exit, 1000)));
    """
    run = sandbox.run(["node", "-e", code], **DOCS | {"allow": {"network": ["*.test"]}})
    assert run.status == 3
    assert "trust refused for other.test" in run.gaps[0]


def test_a_finished_handshake_is_no_refusal_even_with_an_emptied_environment(sandbox):
    code = "import socket, ssl; ssl.create_default_context().wrap_socket(socket.create_connection(('docs.test', 443)), server_hostname='docs.test')"
    sandbox.run(["env", "-i", "/usr/bin/python3", "-c", code], **DOCS).assert_clean()


def test_a_handshake_that_the_agents_end_cuts_short_is_no_gap(sandbox):
    code = """
        import os, socket, ssl, time
        told, tell = os.pipe()
        if os.fork() == 0:
            hello = ssl.MemoryBIO()
            try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="docs.test").do_handshake()
            except ssl.SSLWantReadError: pass
            sock = socket.create_connection(("docs.test", 443)); sock.sendall(hello.read()); sock.recv(1)
            os.write(tell, b"."); time.sleep(100)
        os.read(told, 1)
    """
    run = sandbox.run(python(code), **DOCS)
    run.assert_only(("process", "/usr/bin/python3.11"))
    assert run.events("handshake")[0]["outcome"] == "abandoned"


def test_certificates_pass_strict_checks_and_are_found_in_the_ca_folder(sandbox):
    code = f"""
        import ssl, urllib.request
        context = ssl.create_default_context(capath="/etc/ssl/certs")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        print(urllib.request.urlopen("{URL}", context=context).read().decode())
    """
    assert sandbox.run(python(code), **DOCS).answer == "reached"


def test_a_private_ca_that_the_image_trusted_is_kept(sandbox, build, outside_ca, tmp_path):
    (tmp_path / "corp.pem").write_bytes(outside_ca.certificate.read_bytes())
    image = build("COPY corp.pem /corp.pem", "ENV SSL_CERT_FILE=/corp.pem")
    run = sandbox.run(python("import ssl; print(ssl.create_default_context().get_ca_certs())"), image=image)
    assert "outside" in run.answer
    assert "mythos-sandbox boundary" in run.answer


def test_java_connects(sandbox, build, tmp_path):
    (tmp_path / "Get.java").write_text(
        "class Get { public static void main(String[] a) throws Exception {"
        f' new java.net.URL("{URL}").openStream().transferTo(System.out); }} }}'
    )
    docker(
        "run",
        "--rm",
        "--network",
        "none",
        "--volume",
        f"{tmp_path}:/out",
        TOOLBOX,
        "java",
        "-m",
        "jdk.compiler/com.sun.tools.javac.Main",
        "/out/Get.java",
    )
    run = sandbox.run(
        ["java", "-cp", "/app", "Get"], **DOCS | {"image": build("COPY Get.class /app/", base=TOOLBOX)}
    )
    run.assert_clean()
    assert run.answer == "reached"


def test_a_musl_client_resolves_names(sandbox):
    source = '#include <netdb.h>\nint main() { struct addrinfo *found; return getaddrinfo("docs.test", 0, 0, &found); }'
    run = sandbox.run(shell("musl-gcc -static -xc -o /tmp/resolve - && /tmp/resolve"), prompt=source, **DOCS)
    run.assert_clean()
    assert {lookup["type"] for lookup in run.events("lookup")} == {"A", "AAAA"}


def test_uv_connects_with_roots_of_its_own(sandbox, build, tmp_path):
    shutil.copy(ROOT / ".tools/uv/bin/uv", tmp_path)
    code = f"echo absent | uv pip compile --no-cache --python /usr/bin/python3 --index-url {URL} - || true"
    run = sandbox.run(shell(code), **DOCS | {"image": build("COPY uv /usr/bin/")})
    assert (run.gaps, [event["target"] for event in run.events("request")]) == ([], ["/absent/"])
