"""The CronJob's pod against a stand-in API server that fails now and then."""

import importlib.util
import json
import signal
import ssl
import subprocess
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"
HANG_UP = 0
FAILED_POD = {"status": {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"exitCode": 3}}}]}}
RUNNING_POD = {"status": {"phase": "Running"}}
WORKER = {"metadata": {"name": "worker-a1"}, "status": {"containerStatuses": [{"restartCount": 1}]}}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        api, name = self.server, self.path.rpartition("/")[2]
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = 200, {}
        if self.command == "POST":
            status, api.running = 409 if api.running else 201, True
        elif self.command == "DELETE":
            status = 404
        elif name.startswith("pods?"):
            # The operator deletes the workers as soon as the client has failed.
            body = {"items": [] if api.failed else [WORKER]}
        elif name.startswith("log?"):
            body = "killed for memory" if "previous" in name else "started again"
        elif name == "tonight":
            body = {"metadata": {"creationTimestamp": "2024-02-01T02:00:00Z"}}
        else:
            api.failed = api.running and api.calls["GET", name] > 8
            status, body = (200, FAILED_POD if api.failed else RUNNING_POD) if api.running else (404, {})
        api.calls[self.command, name] += 1
        fault = api.fault(self.command, api.calls[self.command, name])
        if fault != HANG_UP:
            self.send_response(fault or status)
            self.send_header("Content-Length", len(text := json.dumps(body).encode()))
            self.end_headers()
            self.wfile.write(text)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs the launcher. fault(method, how often that was asked) is the status to give in place of the right one."""
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca.crt"
    )
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    for name in ("namespace", "token"):
        (tmp_path / name).write_text("made-up")
    spec = importlib.util.spec_from_file_location("launch", MANIFESTS / "launch.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    vars(module).update(POLL_SECONDS=0.01, API_TIMEOUT=2, CLEANUP_TIMEOUT=0.5)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.crt", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), Handler) as api:
        api.socket, api.calls, api.running = tls.wrap_socket(api.socket, server_side=True), Counter(), False
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.server_port))
        monkeypatch.setenv("JOB_NAME", "tonight")
        threading.Thread(target=api.serve_forever, args=[0.01]).start()

        def run(fault):
            api.fault = fault
            return module.main(MANIFESTS / "daskjob.yaml", tmp_path)

        yield run
        api.shutdown()


@pytest.mark.parametrize("fault", [500, 503, 429, HANG_UP])
def test_every_request_may_fail_at_first(fault, launch):
    assert launch(lambda _, tries: fault if tries % 3 else None) == 3


def test_the_workers_logs_outlast_a_failed_run(launch, capsys):
    assert launch(lambda *_: None) == 3
    printed = capsys.readouterr().out
    assert 'worker-a1:\n"started again"' in printed and 'before it restarted:\n"killed for memory"' in printed


def test_the_clients_status_survives_a_failure_to_tidy_up(launch, capsys):
    assert launch(lambda method, tries: 500 if method == "DELETE" and tries > 1 else None) == 3
    assert "is left until the next run" in capsys.readouterr().out


@pytest.mark.parametrize(("fault", "message"), [(403, "^GET jobs/tonight: 403"), (503, "still fails.*503")])
def test_a_lasting_error_ends_the_launcher(fault, message, launch):
    with pytest.raises(OSError, match=message):
        launch(lambda *_: fault)
