"""What someone can do to a run with this tool's own code and a key of their own."""

import json
import shutil
from hashlib import sha256

import msgspec
import yaml
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.evidence import keys
from sandbox.evidence.reader import Run
from sandbox.results import summary
from sandbox.scoring.verdict import judge_run
from sandbox.verifier import hash_chain, layout, manifest, seal, signatures
from sandbox.verifier.folder import Folder


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def verify(path, *options):
    return invoke("verify", path, *options)


def refusal(path):
    result = verify(path, "--json")
    assert (result.exit_code, result.stdout) == (4, ""), result.output[:2000]
    (line,) = result.stderr.splitlines()
    return line


class Forgery:
    def __init__(self, path):
        self.path = path
        self.plan = json.loads((path / layout.PLAN).read_bytes())
        self.result = json.loads((path / layout.RESULT).read_bytes())
        self.events = list(map(json.loads, (path / layout.events(1)).read_bytes().splitlines()))
        folder = Folder(path)
        key = signatures.public_key(folder.read(layout.PUBLIC_KEY))
        self.summary = seal.signed_statement(folder, key).predicate.summary

    def first(self, kind):
        return next(event for event in self.events if event["kind"] == kind)

    def rewrite(self):
        """The plan, and the log with a chain that follows from it."""
        (self.path / layout.PLAN).write_text(json.dumps(self.plan))
        return self.rewrite_log()

    def rewrite_log(self):
        plan = (self.path / layout.PLAN).read_bytes()
        link, lines = hash_chain.first_link(sha256(plan).hexdigest(), 1).decode(), []
        for number, event in enumerate(self.events, 1):
            lines.append(json.dumps(event | {"prev": link, "seq": number}, separators=(",", ":")) + "\n")
            link = sha256(lines[-1].encode()).hexdigest()
        (self.path / layout.events(1)).write_text("".join(lines))
        return self

    def rejudge(self, grade="G2"):
        self.result = judge_run(Run(Folder(self.path)), grade)
        self.summary = summary(self.result)
        return self

    def seal(self, signer=None):
        signer = signer or keys.local_signer()
        (self.path / layout.RESULT).write_bytes(self._result_file())
        (self.path / layout.PUBLIC_KEY).write_text(signer.public_key.keyval["public"])
        folder = Folder(self.path)
        known = manifest.read_canonical(folder, layout.SALTS, dict[str, bytes])
        salted = folder.names.difference(layout.NEVER_WITHHELD, layout.OUTSIDE_MANIFEST)
        salts = {name: known.get(name, bytes(manifest.SALT_BYTES)) for name in salted}
        listing = manifest.canonical(manifest.describe(folder, salts))
        (self.path / layout.SALTS).write_bytes(manifest.canonical(salts))
        (self.path / layout.MANIFEST).write_bytes(listing)
        subjects = (seal.manifest_subject(listing), seal.image_subject(**self.plan["image"]))
        (self.path / layout.SEAL).write_bytes(seal.sign(subjects, self.summary, signer))
        return self.path

    def _result_file(self):
        if isinstance(self.result, bytes):
            return self.result
        if isinstance(self.result, dict):
            return msgspec.json.format(msgspec.json.encode(self.result), indent=1) + b"\n"
        return manifest.canonical(self.result)


class TrustedCopy:
    """A copy of an observer's run, and a trust file that lists the observer. A test may change either."""

    def __init__(self, run, trust, folder):
        self.run = shutil.copytree(run, folder / "run")
        self.trust, self.listed = trust, trust["observers"][0]
        self._file = folder / "trust.yaml"

    def verify(self, *options):
        self._file.write_text(yaml.safe_dump(self.trust))
        done = verify(self.run, "--json", "--trust", str(self._file), *options)
        self.said = done.output
        self.result = json.loads(done.stdout) if done.stdout else {}
        return done.exit_code, self.result.get("grade"), self.result.get("conclusion")
