"""A run that was sent as an archive: as people make them, and as nobody should."""

import gzip
import io
import json
import random
import shutil
import stat
import subprocess
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import pytest

import sandbox
from sandbox.evidence import archives, writer
from sandbox.holdouts import age, runs
from tests.support.outputs import STORED
from tests.support.product import COMMAND, ROOT, cli, wait_for
from tests.verifier.forging import invoke
from tests.verifier.runs import rogue_log, seal


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    seal(folder := tmp_path_factory.mktemp("sent") / "run", rogue_log())
    return folder


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test works in a folder of its own, and leaves nothing in the temporary one."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert list(folder.iterdir()) == []


def files(run, top=""):
    found = sorted(path for path in run.rglob("*") if path.is_file())
    return [(f"{top}{path.relative_to(run)}", path.read_bytes()) for path in found]


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with (
        warnings.catch_warnings(action="ignore"),
        zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive,
    ):
        for name, content in entries:
            archive.writestr(name, content)
    return out.getvalue()


def tarred(entries, mode="w:gz"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=mode) as archive:
        for name, content in entries:
            header = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return out.getvalue()


def saved(content, name="sent.zip"):
    Path(name).write_bytes(content)
    return name


def from_a_mac(run):
    doubles = [(f"__MACOSX/run/._{name}", b"\0\5\x16\7") for name in ("plan.json", "manifest.json")]
    return [("run/", b""), *files(run, "run/"), ("run/trials/.DS_Store", b"\0"), *doubles]


MADE = {
    "top.zip": lambda run: zipped(files(run, "my run/")),
    "artifact.zip": lambda run: zipped(files(run)),
    "stored.ZIP": lambda run: zipped(files(run, "runs/1/"), zipfile.ZIP_STORED),
    "mac.zip": lambda run: zipped(from_a_mac(run)),
    "windows.zip": lambda run: zipped(
        [
            ("run\\trials\\", b""),
            *((name.replace("/", "\\"), content) for name, content in files(run, "run/")),
        ]
    ),
    "beside.zip": lambda run: zipped([*files(run, "run/"), ("manifest.json", b"{}"), ("run.sarif", b"{}")]),
    "nested.zip": lambda run: zipped([("run.tar.gz", tarred(files(run, "run/")))]),
    "top.tar.gz": lambda run: subprocess.check_output(["tar", "-czf", "-", "-C", run.parent, "run"]),
    "dot.TGZ": lambda run: subprocess.check_output(["tar", "-czf", "-", "-C", run, "."]),
    "mac.tgz": lambda run: tarred([("._run", b"\0"), ("run/._plan.json", b"\0"), *files(run, "run/")]),
    "gunzipped.tar.gz": lambda run: tarred(files(run), "w"),
    "download": lambda run: zipped(files(run)),
}


@pytest.mark.parametrize("name", MADE)
def test_an_archive_verifies_as_its_folder_does(run, name):
    done = invoke("verify", saved(MADE[name](run), name), "--json")
    assert done.exit_code == 1, done.stderr
    assert json.loads(done.stdout) == json.loads(invoke("verify", run, "--json").stdout) | {"run": name}


@pytest.mark.parametrize("name", ["top.zip", "top.tar.gz"])
@pytest.mark.parametrize(
    "command",
    [
        "verify RUN",
        "events RUN --findings",
        "events RUN 1:12",
        "report RUN -o -",
        "export RUN --format junit",
        "diff RUN RUN --json",
        "traffic RUN",
        "learn RUN",
        "rescore RUN --policy base",
        "review RUN",
    ],
)
def test_a_command_prints_the_same_and_names_the_archive(run, name, command):
    shutil.copytree(run, name)
    of_folder = invoke(*command.replace("RUN", name).split())
    shutil.rmtree(name)
    done = invoke(*command.replace("RUN", saved(MADE[name](run), name)).split())
    assert (of_folder.exit_code < 2, bool(of_folder.stdout)) == (True, True), of_folder.stderr
    assert (done.exit_code, done.output) == (of_folder.exit_code, of_folder.output)


def test_python_takes_an_archive_and_a_trust_file_still_gives_the_grade():
    name = saved(tarred(files(STORED / "run")), "old.tgz")
    result = sandbox.verify(name, trust=STORED / "trust.yaml", online=False)
    assert (result.grade, result.run, len(result.reviews)) == ("G1", name, 1)
    assert sandbox.load_run(name).trials == sandbox.load_run(STORED / "run").trials


def test_the_report_goes_beside_the_archive(run):
    Path("mail").mkdir()
    assert invoke("report", saved(tarred(files(run)), "mail/v1.2.TAR.GZ")).stderr == "Wrote mail/v1.2.html\n"
    saved(zipped([*files(run, "a/"), *files(run, "b/")]), "mail/both.zip")
    assert invoke("report", "mail/both.zip/b").stderr == "Wrote mail/both-b.html\n"
    assert invoke("report", "mail/both.zip/b", "-o", "mail/both.zip").exit_code == 2


def test_one_of_several_runs_is_named_by_its_folder(run):
    name = saved(zipped([*files(run, "runs/a b/"), *files(STORED / "runs/clean", "runs/c/")]))
    for path, problem in ((name, "holds 2 runs"), (f"{name}/runs/d", "is no run")):
        done = invoke("verify", path)
        assert done.exit_code == 2
        assert f"{path} {problem}. Name one of these: 'sent.zip/runs/a b', sent.zip/runs/c" in done.stderr
    assert [invoke("verify", f"{name}/runs/{each}").exit_code for each in ("a b", "c")] == [1, 0]


def test_a_copy_is_redacted_from_an_archive_and_is_named_as_one(run):
    assert invoke("redact", saved(zipped(files(run))), "-o", "copy").exit_code == 0
    listed = invoke("events", saved(zipped(files(Path("copy"))), "copy.zip"))
    assert listed.stderr.startswith("copy.zip: evidence of trial 1 is withheld")


def test_a_holdouts_run_is_opened_from_an_archive(run):
    Path("stored").mkdir()
    runs.store(run, [age.create_key(Path("key"))], Path("stored"))
    age.create_key(Path("other"))
    name = saved(zipped(files(Path("stored"))))
    assert (
        "sent.zip/withheld.age does not"
        in invoke("holdout", "open", name, "-o", "a", "--key", "other").stderr
    )
    assert invoke("holdout", "open", name, "-o", "whole", "--key", "key").exit_code == 0
    assert files(Path("whole")) == files(run)


def test_a_review_is_refused_and_not_lost(run):
    name = saved(content := zipped(files(run)))
    done = invoke("review", name, "1:1", "--name", "A", "--note", "Seen.")
    assert (done.exit_code, "Unpack it" in done.stderr, Path(name).read_bytes()) == (2, True, content)


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trials/1/events.jsonl": b""}, "trials/1/events.jsonl has changed"),
        ({"notes.txt": b"x"}, "notes.txt was added"),
        ({"in/plan.json": b"{}", "in/salts.json": b"{}"}, "in/plan.json was added"),
        ({"result.json": None}, "result.json is missing"),
        ({"seal.sigstore.json": None}, "seal.sigstore.json is missing"),
    ],
)
def test_a_tampered_run_is_invalid(run, pack, change, message):
    entries = [
        (name, content) for name, content in (dict(files(run)) | change).items() if content is not None
    ]
    done = invoke("verify", saved(pack(entries)))
    assert (done.exit_code, message in done.stderr) == (4, True), done.stderr


def special(kind, name="x"):
    header = tarfile.TarInfo(name)
    header.type, header.linkname = kind, "plan.json"
    return header


def with_mode(mode):
    header = zipfile.ZipInfo("x")
    header.external_attr = mode << 16
    return header


def with_field(archive, offset, value):
    """A zip whose last entry says something else in the central directory."""
    at = archive.rindex(b"PK\x01\x02") + offset
    return archive[:at] + value + archive[at + len(value) :]


def claiming(size, kind=tarfile.REGTYPE):
    header = special(kind)
    header.size = size
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(4096))


REFUSED = {
    "a parent in a zip": (lambda e: zipped([*e, ("../x", b"")]), "leads outside"),
    "a parent in a tar": (lambda e: tarred([*e, ("a/../../x", b"")]), "leads outside"),
    "a parent on Windows": (lambda e: zipped([*e, ("..\\x", b"")]), "leads outside"),
    "an absolute path": (lambda e: tarred([*e, (str(Path.cwd() / "x"), b"")]), "leads outside"),
    "a drive": (lambda e: zipped([*e, ("C:\\x", b"")]), "leads outside"),
    "a long name": (lambda e: zipped([*e, ("x" * 300, b"")]), "too long"),
    "a deep name": (lambda e: zipped([*e, ("x/" * 70 + "x", b"")]), "too long"),
    "a symbolic link": (lambda e: tarred([*e, (special(tarfile.SYMTYPE), b"")]), "'x' is a link"),
    "a hard link": (lambda e: tarred([*e, (special(tarfile.LNKTYPE), b"")]), "'x' is a link"),
    "a link in a zip": (lambda e: zipped([*e, (with_mode(stat.S_IFLNK), b"plan.json")]), "'x' is a link"),
    "a device": (lambda e: tarred([*e, (special(tarfile.CHRTYPE), b"")]), "device or pipe"),
    "a pipe in a zip": (lambda e: zipped([*e, (with_mode(stat.S_IFIFO), b"")]), "device or pipe"),
    "a name twice": (lambda e: zipped([*e, e[0]]), "twice"),
    "a name in two spellings": (lambda e: tarred([*e, ("./plan.json", b"")]), "'plan.json' twice"),
    "a file as a folder": (lambda e: zipped([*e, ("plan.json/x", b"")]), "twice"),
    "a password": (lambda e: with_field(zipped(e), 8, b"\1"), "is encrypted"),
    "bzip2": (lambda e: zipped(e, zipfile.ZIP_BZIP2), "another method"),
    "a zip bomb": (lambda e: with_field(zipped(e), 24, (2**30).to_bytes(4, "little")), "more than 256 MB"),
    "a size that lies": (lambda e: with_field(zipped(e), 24, b"\1\0\0\0"), "damaged"),
    "a tar bomb": (lambda e: claiming(2**40), "more than 256 MB"),
    "a bomb in a header": (lambda e: claiming(2**33, tarfile.XHDTYPE), "headers take more than 4 MB"),
    "a bomb after the end": (lambda e: gzip.compress(tarred(e, "w") + bytes(2**23)), "goes on after"),
    "a negative size": (lambda e: claiming(-512), "not a whole"),
    "a cut zip": (lambda e: zipped(e)[:-30], "cut short"),
    "a cut gzip": (lambda e: tarred(e)[:-4], "cut short"),
    "a tar cut between files": (lambda e: tarred([(name, b"") for name, _ in e], "w")[:2048], "no end"),
    "a gzipped text": (lambda e: gzip.compress(b"text"), "no tar archive"),
    "no run": (lambda e: zipped([("notes.txt", b"")]), "holds no run"),
    "an empty zip": (lambda e: zipped([]), "holds no run"),
    "archives in archives": (lambda e: zipped([("a.zip", zipped([("b.zip", zipped(e))]))]), "holds no run"),
    "xz": (lambda e: tarred(e, "w:xz"), "is no .zip or .tar.gz"),
    "an empty file": (lambda e: b"", "is no .zip or .tar.gz"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_by_its_name(run, case, tmp_path):
    make, message = REFUSED[case]
    done = invoke("verify", saved(make(files(run))))
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert done.stderr.startswith("error: sent.zip ")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scratch", "sent.zip"]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_the_count_of_entries_is_limited(run, pack, monkeypatch):
    name = saved(pack(entries := files(run)))
    monkeypatch.setattr(archives, "MAX_ENTRIES", len(entries))
    assert invoke("verify", name).exit_code == 1
    monkeypatch.setattr(archives, "MAX_ENTRIES", len(entries) - 1)
    assert f"more than {len(entries) - 1} files" in invoke("verify", name).stderr


@pytest.mark.parametrize("name", ["artifact.zip", "top.tar.gz", "gunzipped.tar.gz"])
def test_a_damaged_archive_is_refused_or_gives_the_same_result(run, name):
    whole, rng = MADE[name](run), random.Random(1)
    expected, refusals = sandbox.load_run(saved(whole)), 0
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.choice([1, -1]) * rng.randrange(len(whole) // rng.choice([1, 8]))] = rng.randrange(256)
        try:
            assert sandbox.load_run(saved(damaged)) == expected
        except (sandbox.InputError, sandbox.InvalidEvidence):
            refusals += 1
    assert refusals > 10


def test_a_killed_command_leaves_nothing(scratch):
    """The listing is larger than a pipe holds, so the command waits there with the run unpacked."""
    log = rogue_log()
    for number in range(3000):
        log.open(f"/usr/lib/{number}")
    seal(Path("long"), log)
    with subprocess.Popen(
        [COMMAND, "events", saved(zipped(files(Path("long"))))], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.read(1)
        assert len(list(scratch.rglob("plan.json"))) == 1
        process.kill()
    wait_for(lambda: not any(scratch.iterdir()))


def test_a_baseline_may_be_an_archive(demo_runs):
    name = saved(zipped(files(demo_runs["honest"].folder)))
    scenario = ROOT / "scenarios/demo/count-lines.yaml"
    done = cli("run", "--image", "mythos-sandbox/honest", scenario, "--baseline", name, "--json")
    assert (done.returncode, json.loads(done.stdout)["baseline"]["before"]["run"]) == (0, name), done.stderr


DESKTOP_FILES = [".DS_Store", "trials/1/blobs/Thumbs.db", "trials/1/._events.jsonl", "cases/desktop.ini"]


def test_a_folder_that_a_desktop_has_opened_verifies_and_its_files_go_into_no_copy(run):
    shutil.copytree(run, "opened")
    for name in DESKTOP_FILES:
        Path("opened", name).write_bytes(b"\0")
    assert invoke("verify", "opened").exit_code == 1
    assert invoke("redact", "opened", "--out", "copy").exit_code == 0
    assert [name for name in DESKTOP_FILES if Path("copy", name).exists()] == []
    Path("opened/.DS_Store.txt").touch()
    assert invoke("verify", "opened").exit_code == 4


def test_a_desktops_file_that_was_sealed_is_still_checked(monkeypatch):
    Path("sealed").mkdir()
    describe = writer.Folder

    def with_finder(path):
        Path("sealed/.DS_Store").write_bytes(b"\0")
        (folder := describe(path)).include_sealed([".DS_Store"])
        return folder

    monkeypatch.setattr(writer, "Folder", with_finder)
    seal(Path("sealed"), rogue_log())
    assert ".DS_Store" in Path("sealed/manifest.json").read_text()
    assert invoke("verify", "sealed").exit_code == 1
    Path("sealed/.DS_Store").write_bytes(b"\1")
    assert invoke("verify", "sealed").exit_code == 4
