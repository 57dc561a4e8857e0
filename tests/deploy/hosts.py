"""Hosts on one machine: network namespaces on a bridge of their own, with no route out, and each with its own disk."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clusters import servers
from helpers import wait_for

HERE = Path(__file__).parent
ADDRESSES = {name: f"10.77.0.{k}" for k, name in enumerate(("s3", "scheduler", "client", "w1", "w2", "w3"), 1)}
WORKERS = ("w1", "w2", "w3")
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"
_S3_PORT, _PROXY_PORT = 8333, 8444
_QUIET = "--no-dashboard", "--dashboard-address=127.0.0.1:0"


class Hosts:
    """Every host has `disk` at the same path, and behind it a folder that no other host has there."""

    def __init__(self, folder, stack):
        self.folder, self.disk, self.stack = folder, folder / "disk", stack
        self.namespaces, self.processes = {}, {}
        self.disk.mkdir()
        self.env = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            **servers.CREDENTIALS,
            "AWS_SESSION_TOKEN": "",
            "AWS_ENDPOINT_URL": f"http://{ADDRESSES['s3']}:{_PROXY_PORT}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(self.disk),
            "TMPDIR": str(self.disk),
        }
        self._add_namespace("switch")
        self.shell("switch", "ip link add bridge type bridge && ip link set bridge up")
        for name, address in ADDRESSES.items():
            self._add_namespace(name)
            (folder / name).mkdir()
            cable = f"ip link add {name} type veth peer name eth0 netns {self.namespaces[name]}"
            self.shell("switch", f"{cable} && ip link set {name} master bridge up")
            self.shell(name, f"ip link set lo up && ip addr add {address}/24 dev eth0 && ip link set eth0 up")
            self.shell(name, f"mount --bind {folder / name} {self.disk}")

    def _add_namespace(self, name):
        command = "unshare", "--net", "--mount", "sleep", "infinity"
        holder = self.stack.enter_context(servers.started(command, self.folder / "namespaces.log"))
        wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text().strip() == "sleep")
        self.namespaces[name] = holder.pid

    def _on(self, host, command):
        return ["nsenter", f"--target={self.namespaces[host]}", "--net", "--mount", f"--wdns={self.disk}", *command]

    def shell(self, host, line):
        subprocess.run(self._on(host, ["sh", "-c", line]), check=True)

    def start(self, host, *command, name=None):
        log = self.folder / f"{name or host}.log"
        process = self.stack.enter_context(servers.started(self._on(host, command), log, env=self.env))
        self.processes[name or host] = process
        return process

    def kill(self, name):
        servers.kill(self.processes[name])

    def start_s3(self):
        keys = {"accessKey": self.env["AWS_ACCESS_KEY_ID"], "secretKey": self.env["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3/s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.config=s3.json"
        sizes = "-volume.max=40", "-master.volumeSizeLimitMB=1024"
        self.start("s3", "weed", "server", *flags.split(), *sizes, f"-s3.port={_S3_PORT}")

    def start_scheduler(self):
        self.start("scheduler", servers.BIN / "dask", "scheduler", f"--host={ADDRESSES['scheduler']}", *_QUIET)

    def start_worker(self, host):
        flags = f"--host={ADDRESSES[host]}", f"--name={host}", "--nthreads=1", "--memory-limit=2GB", *_QUIET
        self.start(host, servers.BIN / "dask", "worker", SCHEDULER, *flags)

    def connect(self, host, up):
        self.shell("switch", f"ip link set {host} {'up' if up else 'down'}")

    def begin(self, function, *arguments):
        """Start a function of on_client.py on the client's host."""
        (self.folder / "client/answer.json").unlink(missing_ok=True)
        return self.start("client", sys.executable, HERE / "on_client.py", function, json.dumps(arguments))

    def answer(self, process):
        assert process.wait() == 0, (self.folder / "client.log").read_text()[-6000:]
        return json.loads((self.folder / "client/answer.json").read_text())

    def call(self, function, *arguments):
        return self.answer(self.begin(function, *arguments))

    def traffic(self):
        """The requests that S3 has had, the bytes that it has sent, and the names of the done markers written."""
        return json.loads((self.folder / "s3/traffic.json").read_text())

    def delay_requests(self, seconds):
        (self.folder / "s3/delay").write_text(str(seconds))


@contextmanager
def hosts_in(folder):
    with ExitStack() as stack:
        hosts = Hosts(folder, stack)
        hosts.delay_requests(0)
        hosts.start_s3()
        hosts.start("s3", sys.executable, HERE / "s3_proxy.py", ADDRESSES["s3"], _PROXY_PORT, _S3_PORT, name="proxy")
        hosts.start_scheduler()
        for host in WORKERS:
            hosts.start_worker(host)
        hosts.call("make_bucket")
        yield hosts
