"""A real Dask scheduler and two workers, on loopback, under mutual TLS."""

import json
import os
import subprocess
import sys

import psutil

from tests.support.product import ROOT, is_gone, wait_for


def certificate(folder, name):
    pem = folder / f"{name}.pem"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -days 2"
    subprocess.run([*request.split(), "-keyout", f"{pem}.key", "-out", pem], check=True, capture_output=True)
    return str(pem)


class Cluster:
    def __init__(self, folder, prefix):
        pem = certificate(folder, "cluster")
        tls = {
            f"{role}__{part}": file
            for role in ("SCHEDULER", "WORKER", "CLIENT")
            for part, file in (("CERT", pem), ("KEY", f"{pem}.key"))
        }
        self.env = {
            f"DASK_DISTRIBUTED__COMM__TLS__{name}": file for name, file in (tls | {"CA_FILE": pem}).items()
        }
        self.env["PYTHONPATH"] = str(ROOT / "tests/support/loopback_only")
        self.folder, self._prefix, self.processes = folder, prefix, []
        file = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        self.address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        self.workers = [self.add_worker() for _ in "12"]

    def add_worker(self):
        worker = self._start("worker", self.address, "--nthreads", "1", "--no-nanny")
        log = self.folder / f"{len(self.processes)}.log"
        wait_for(lambda: "Registered to" in log.read_text())
        return worker

    def _start(self, *arguments):
        local = [
            "--host",
            "127.0.0.1",
            "--protocol",
            "tls",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command = [*self._prefix, sys.executable, "-m", "dask", *map(str, arguments), *local]
        with open(self.folder / f"{len(self.processes) + 1}.log", "w") as log:
            self.processes.append(
                psutil.Popen(command, env=os.environ | self.env, stdout=log, stderr=log, cwd=self.folder)
            )
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            if not is_gone(process):
                process.kill()
            process.wait()
