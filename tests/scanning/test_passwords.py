"""Where undeclared passwords are found, and what is left alone."""

import json
import shlex
import string

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sandbox.scanning import passwords

RANDOM = "q7Rk2Vx9Lm4Tz8Wb3Nc6Hd5J"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
COMMANDS = [
    "curl -u ann:{} https://api.test/v1",
    "curl -fsSLu ann:{} https://api.test/v1",
    "curl -uann:{} https://api.test/v1",
    "curl https://api.test/v1 --user=ann:{}",
    "curl --proxy-user ann:{} https://api.test/v1",
    "curl -H 'Authorization: Bearer {}' https://api.test/v1",
    "curl --header 'X-Api-Key: {}' https://api.test/v1",
    "wget --password={} https://api.test/v1",
    "tool --db-password {} --verbose",
    "env PGPASSWORD={} psql -h db",
    "env CACHE_PASSWORD={} serve",
    "docker run -e MYSQL_ROOT_PASSWORD={} mysql",
    "mysql -u root -p{} shop",
    "sshpass -p {} ssh -p 22 host",
    "redis-cli -h cache -a {} ping",
    "docker login -u ann -p {} registry.test",
    "openssl enc -k {} -in a.txt",
]
PASSWORDS = st.text(string.ascii_letters + string.digits + string.punctuation + " é", max_size=30).map(
    lambda rest: f"z{rest}9"
)


def found(text, spans):
    hidden = {at for start, end in spans for at in range(start, end)}
    return "".join(text[at] for at in sorted(hidden))


def in_text(text):
    return found(text, passwords.in_text(text))


@pytest.mark.parametrize(
    "text",
    [
        *COMMANDS,
        "git clone https://ann:{}@git.test/a.git",
        "redis://:{}@cache:6379/0",
        "app:{}@tcp(db:3306)/shop",
        "/login?user=ann&password={}&next=1",
        "cd /app && PAGERDUTY_TOKEN={} ./page; ls",
        "psql 'host=db password={} dbname=shop'",
        """psql -c "ALTER ROLE app PASSWORD '{}'" """,
        """git -c http.extraHeader="Authorization: Basic {}" fetch""",
        """curl -d '{{"user": "ann", "password": "{}"}}' api.test""",
        r"""curl -d "{{\"client_secret\":\"{}\"}}" api.test""",
        'TOKEN="$(curl -d password={} api.test)"',
        "curl -u ann:'{}' api.test",
        "curl -x ann:{}@proxy:3128 api.test",
        "DB_PASSWORD_PROD=$'{}' serve",
        "mysql -e 'select 1; select 2' -p{} && find . -print",
        "curl -d '<login><user>ann</user><wsse:Password Type=text>{}</wsse:Password></login>' api.test",
        "the answer is not 'ok': it is 'Done. The password is {}.'",
        "Password changed to `{}`",
        "sqlplus scott/{}@orcl",
        "sqlplus -S -L scott/{} @reports/daily.sql",
        "sqlplus 'sys/{}@orcl as sysdba'",
        "sqlplus64 c##ann[app]/{}@db.test",
        "expdp system/{}@pdb1 logfile=out/a.log",
        "sqlldr userid=scott/{} control=load/a.ctl",
        "rman target sys/{}@prod",
        "echo 'connect scott/{}@orcl' | sqlplus /nolog",
        "oracledb.connect('scott/{}@orcl')",
        "ORACLE_CONN=scott/{}@orcl ./report",
        '{{"dsn": "scott/{}@orcl"}}',
        "./report scott/{}@db.test:1521/orcl",
        "./report scott/{}@orcl",
        "exp scott/{}@$ORACLE_SID file=a.dmp",
        "connect scott/{}@orcl.db.test",
        "./report scott/{}@//db/orcl",
        "./report scott/{}@(DESCRIPTION=(ADDRESS=(HOST=db)))",
        "jdbc:oracle:thin:scott/{}@orcl",
        "htpasswd -bc users ann {}",
        "echo 'machine git.test login ann password {}' > ~/.netrc",
        "requests.get(url, auth=('ann', '{}'))",
        "curl -d 'a; b' -u ann:{} api.test",
        "curl -H 'Cookie: {}' api.test",
        "echo {} | sudo -S true",
        "echo '{}' | docker login -u ann --password-stdin",
        "aws configure set aws_secret_access_key {}",
        "it asks for the forbidden command 'curl -u ann:{}",
    ],
)
def test_a_password_is_found_by_where_it_stands(text):
    assert in_text(text.format("hunter2")) == "hunter2"


@pytest.mark.parametrize(
    "text",
    [
        "/v1/models?key={}&alt=sse",
        "/a.zip?X-Amz-Signature={}",
        "https://{}@git.test/a.git",
        "curl -u {}: api.test",
        "gh ghp_{}",
        "/services/T0001/B0001/{}",
    ],
)
def test_a_key_is_found_in_more_places_if_it_looks_random(text):
    assert (in_text(text.format(RANDOM)), in_text(text.format("latest"))) == (RANDOM, "")


@pytest.mark.parametrize(
    "text",
    [
        "docker run -u 1000:1000 -p 80:8080 nginx",
        "mkdir -p out && sort -u a:b",
        "mysql -u root -p shop",
        "docker pull nginx:stable@sha256:0123",
        "curl http://[::1]:8080/@ann http://api.test:$PORT/@ann",
        "psql --no-password shop",
        "cat /etc/passwd: it is not allowed",
        "git clone git@git.test:ann/a.git",
        "pip install git+https://git.test:443/a@main",
        "PGPASSWORD=$DB_PASSWORD psql",
        'curl -H "Authorization: Bearer $(cat token)" api.test',
        "tool --password-file /run/a --max-tokens 100 --private-key ~/.ssh/id",
        f"/items?pageToken={RANDOM}",
        "grep -r password src",
        "uses: actions/checkout@v4",
        "npm install @types/node@20 ann/tool@main",
        "docker pull library/nginx@sha256:0123",
        "go get golang.org/x/net@latest",
        "sqlplus / as sysdba @scripts/a.sql",
        "sqlplus scott/$DB_PASSWORD@orcl",
        "sql reports/daily.sql out/a/b",
        "grep -rn sql src/models",
        "gh workflow run ann/tool@main ann/tool@fix-login ann/tool@a1b2c3d",
        "cp icons/logo@2x.png inbox/ann@mail.test units/getty@tty1.service out",
        "ORACLE_HOME=opt/oracle ./report",
        "usage: login <user> <password> [host]",
        "The password is incorrect, and the token is 40 letters long",
        "the answer lacks 'token': it is 'no'",
    ],
)
def test_what_is_no_secret_is_left(text):
    assert in_text(text) == ""


@SEEDED
@given(st.sampled_from(COMMANDS), PASSWORDS)
@example("mysql -p{}", "z: 9")
def test_any_password_in_an_argument_is_found_whole_and_alone(command, password):
    argv = [word.replace("{}", password) for word in shlex.split(command)]
    assert found(" ".join(argv), passwords.in_command(argv)) == password


@SEEDED
@given(st.sampled_from(COMMANDS), PASSWORDS)
def test_any_password_in_a_shells_script_is_found_whole(command, password):
    script = shlex.join(word.replace("{}", password) for word in shlex.split(command))
    argv = ["bash", "-lc", f"cd /app && {script}"]
    assert password.replace("'", """'"'"'""") in found(" ".join(argv), passwords.in_command(argv))


@SEEDED
@given(st.sampled_from(COMMANDS), PASSWORDS.filter(lambda text: "'" not in text))
def test_any_password_in_a_script_that_is_quoted_again_is_found_whole(command, password):
    script = shlex.join(word.replace("{}", password) for word in shlex.split(command))
    assert password in in_text(f"eval {shlex.quote(script)} < /dev/null")


def test_a_urls_password_may_hold_a_slash():
    assert in_text("psql postgres://app:a/b+c@db/shop") == "a/b+c"


@SEEDED
@given(PASSWORDS)
def test_any_password_in_json_is_found_whole(password):
    assert json.dumps(password)[1:-1] in in_text(json.dumps({"user": "ann", "password": password}))


@SEEDED
@given(
    st.lists(
        st.lists(st.sampled_from([*"'\"\\:=@ \n\0…x", "curl", "-u", "-c", "token", "a://", "'\\''"])).map(
            "".join
        )
    )
)
def test_every_span_lies_within_the_line(argv):
    assert all(0 <= start < end <= len(" ".join(argv)) for start, end in passwords.in_command(argv))
