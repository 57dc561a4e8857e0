"""The CronJob's pod: start the DaskJob, wait for it, and exit as its client did. A DaskJob has no schedule or retries.

usage: launch.py DASKJOB.yaml SERVICE_ACCOUNT_FOLDER
"""

import json
import os
import signal
import ssl
import sys
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import yaml

NAME = "daskcomplexity-nightly"  # As in rbac.yaml. One name means one run at a time.
DASK, CORE, BATCH = "apis/kubernetes.dask.org/v1", "api/v1", "apis/batch/v1"
POLL_SECONDS = 2
OPERATOR_TIMEOUT = 600
API_TIMEOUT = 600  # An upgrade of the control plane takes minutes, and the run goes on without it.
CLEANUP_TIMEOUT = 20
LOG_SECONDS, LOG_LINES = 30, 200
# These are retried, as is any status from 500 up: a token being rotated, a request timeout, and rate limiting.
TRANSIENT_STATUSES = (401, 408, 429)


class Api:
    def __init__(self, account: Path) -> None:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        self.server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ['KUBERNETES_SERVICE_PORT']}"
        self.account, self.namespace = account, (account / "namespace").read_text().strip()
        trusted = ssl.create_default_context(cafile=account / "ca.crt")
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trusted))

    def __call__(self, method: str, group: str, path: str, body: Any = None, retry_for: float | None = None) -> str:
        """Returns "" if the object does not exist. A transient error is retried for `retry_for` seconds."""
        deadline, repeated = time.monotonic() + (retry_for or API_TIMEOUT), False
        while True:
            try:
                return self.send(method, group, path, body)
            except HTTPError as error:
                # An earlier try may have created the object, although its answer was lost.
                if (error.code == 404 and method != "POST") or (error.code == 409 and method == "POST" and repeated):
                    return ""
                fault = f"{method} {path}: {error.code} {error.reason}"
                if error.code < 500 and error.code not in TRANSIENT_STATUSES:
                    raise OSError(f"{fault}: {error.read().decode()}") from None
            except (OSError, HTTPException) as error:
                fault = f"{method} {path}: {error!r}"
            if time.monotonic() > deadline:
                raise OSError(f"The API server still fails: {fault}")
            if not repeated:
                say(f"trying again after {fault}")
            repeated = True
            time.sleep(POLL_SECONDS)

    def send(self, method: str, group: str, path: str, body: Any) -> str:
        token = (self.account / "token").read_text().strip()  # It is replaced while the pod runs.
        request = Request(
            f"{self.server}/{group}/namespaces/{self.namespace}/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            method=method,
        )
        with self.opener.open(request, timeout=60) as response:
            return response.read().decode(errors="replace")


def dask_job(file: Path, date: str) -> dict[str, Any]:
    job = yaml.safe_load(file.read_text())
    name, job["metadata"]["name"] = job["metadata"]["name"], NAME
    cluster, client = job["spec"]["cluster"]["spec"], job["spec"]["job"]["spec"]["containers"][0]
    cluster["scheduler"]["service"]["selector"]["dask.org/cluster-name"] = NAME
    for container in (client, cluster["worker"]["spec"]["containers"][0]):
        container["args"] = [text.replace(f"//{name}-scheduler", f"//{NAME}-scheduler") for text in container["args"]]
    client["args"] += ["--date", date]
    return job


def remove(api: Api, retry_for: float | None = None) -> None:
    api("DELETE", DASK, f"daskjobs/{NAME}", {"propagationPolicy": "Foreground"}, retry_for)


class ClusterLogs:
    """The ends of the scheduler's and the workers' logs, copied as they run: the operator deletes them with the run."""

    def __init__(self, api: Api) -> None:
        self.api, self.due = api, 0.0
        self.by_pod: dict[str, str] = {}

    def copy(self, at_once: bool = False) -> None:
        if not at_once and time.monotonic() < self.due:
            return
        selector = quote(f"dask.org/cluster-name={NAME},dask.org/component in (scheduler,worker)", safe="")
        with suppress(OSError, HTTPException):  # The run matters more than its logs.
            for pod in json.loads(self.api.send("GET", CORE, f"pods?labelSelector={selector}", None))["items"]:
                self._copy_from(pod)
        self.due = time.monotonic() + LOG_SECONDS

    def _copy_from(self, pod: dict[str, Any]) -> None:
        name = pod["metadata"]["name"]
        wanted = {name: ""}
        if any(container["restartCount"] for container in pod["status"].get("containerStatuses", [])):
            wanted[f"{name}, before it restarted"] = "&previous=true"
        for title, option in wanted.items():
            with suppress(HTTPError):  # The pod has not started, or has just gone.
                self.by_pod[title] = self.api.send("GET", CORE, f"pods/{name}/log?tailLines={LOG_LINES}{option}", None)

    def show(self) -> None:
        self.copy(at_once=True)
        for title, text in self.by_pod.items():
            say(f"the end of the log of {title}:\n{text}")


def client_status(api: Api, logs: ClusterLogs) -> int:
    deadline = time.monotonic() + OPERATOR_TIMEOUT
    while True:
        if pod := api("GET", CORE, f"pods/{NAME}-runner"):
            deadline, status = 0.0, json.loads(pod)["status"]
            if status["phase"] == "Succeeded":
                return 0
            if status["phase"] == "Failed":  # An evicted pod may have no exit code.
                return (
                    status.get("containerStatuses", [{}])[0].get("state", {}).get("terminated", {}).get("exitCode") or 1
                )
        elif time.monotonic() > deadline:
            raise OSError(f"There is no pod {NAME}-runner. It was deleted, or the Dask operator is not running.")
        logs.copy()
        time.sleep(POLL_SECONDS)


def say(line: str) -> None:
    print(time.strftime("%Y-%m-%dT%H:%M:%S%z"), line, flush=True)


def main(file: Path, account: Path) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    api = Api(account)
    logs = ClusterLogs(api)
    # Every retry belongs to the same Job, so it has the same output and resumes. The next Job starts afresh.
    created = json.loads(api("GET", BATCH, f"jobs/{os.environ['JOB_NAME']}"))["metadata"]["creationTimestamp"]
    date = created.replace(":", "")
    remove(api)
    while api("GET", DASK, f"daskjobs/{NAME}") or api("GET", CORE, f"pods/{NAME}-runner"):
        time.sleep(POLL_SECONDS)
    try:
        api("POST", DASK, "daskjobs?fieldValidation=Strict", dask_job(file, date))
        say(f"started the run of {date}; follow it with: kubectl logs --follow {NAME}-runner")
        status = client_status(api, logs)
        if status:
            logs.show()
        try:
            print(api("GET", CORE, f"pods/{NAME}-runner/log", retry_for=CLEANUP_TIMEOUT), end="")
        except OSError as error:
            say(f"the client's log is lost: {error}")
        say(f"the client exited with {status}")
        return status
    finally:
        try:
            remove(api, CLEANUP_TIMEOUT)
        except OSError as error:  # The client's status matters more.
            say(f"the DaskJob {NAME} is left until the next run, or until you delete it: {error}")


if __name__ == "__main__":
    try:
        sys.exit(main(*map(Path, sys.argv[1:])))
    except OSError as error:
        sys.exit(f"error: {error}")
