"""The manifests on a real API server, with its controllers and the Dask operator.

There is no kubelet. The tests stand in for it: they run each pod's command and environment as a local process.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from clusters import servers
from helpers import assert_identical, wait_for

import daskcomplexity as dc

pytestmark = pytest.mark.deploy
ROOT = Path(__file__).parents[2]
MANIFESTS, OPERATOR = ROOT / "deploy/kubernetes", ROOT / ".tools/operator"
NAMESPACE, RUNNER, PORT = "daskcomplexity", "daskcomplexity-nightly-runner", "16443"


def kubectl(*arguments, stdin=None, check=True):
    done = subprocess.run(["kubectl", *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip() if check else done


def items(kind, *flags):
    return json.loads(kubectl("get", kind, "--output=json", *flags))["items"]


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    """Yields the API server's certificate."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    certificate, config = folder / "apiserver.crt", folder / "kubeconfig"
    server = {"server": f"https://127.0.0.1:{PORT}", "certificate-authority": str(certificate)}
    parts = {"cluster": server, "user": {"token": token}}
    parts["context"] = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
    named = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
    config.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "current-context": "test", **named}))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True)
    with ExitStack() as stack:

        def start(program, flags=""):
            log = folder / f"{Path(program).name}.log"
            stack.enter_context(servers.started([program, *flags.split()], log, cwd=folder))

        stack.enter_context(pytest.MonkeyPatch.context()).setenv("KUBECONFIG", str(config))
        start("etcd", "--unsafe-no-fsync")
        start(
            "kube-apiserver",
            f"""--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={PORT} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens
            --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 --service-account-key-file=key
            --service-account-signing-key-file=key --service-account-issuer={server["server"]}""",
        )
        wait_for(lambda: servers.listening(int(PORT)) and not kubectl("get", "--raw=/readyz", check=False).returncode)
        (definitions,) = OPERATOR.glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/*/crds")
        kubectl("create", "--filename", definitions)
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        controllers = "serviceaccount,garbagecollector,deployment,replicaset,job"
        start(
            "kube-controller-manager",
            f"--kubeconfig={config} --secure-port=0 --leader-elect=false --controllers={controllers}",
        )
        kubectl("apply", "--validate=strict", "--warnings-as-errors", "--kustomize", MANIFESTS)
        wait_for(lambda: len(items("serviceaccounts")) == 3)
        start(OPERATOR / "bin/kopf", f"run -m dask_kubernetes.operator.controller --standalone -n {NAMESPACE}")
        yield certificate


def test_every_manifest_and_pod_spec_passes_strict_validation_and_the_restricted_standard():
    dry_run = "create", "--dry-run=server", "--validate=strict", "--filename=-"
    text = (MANIFESTS / "daskjob.yaml").read_text()
    kubectl(*dry_run, stdin=text)
    job, cron = yaml.safe_load(text)["spec"], items("cronjobs")[0]["spec"]
    assert cron["concurrencyPolicy"] == "Forbid"
    for role in (job["job"], *job["cluster"]["spec"].values(), cron["jobTemplate"]["spec"]["template"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": role["spec"]}
        kubectl(*dry_run, stdin=json.dumps(pod))
        pod["spec"]["securityContext"] = {}
        assert "runAsNonRoot" in kubectl(*dry_run, stdin=json.dumps(pod), check=False).stderr


@pytest.mark.parametrize("asked", ["get secrets", "create pods", "get pods/other", "delete daskjobs/other"])
def test_the_launcher_may_do_nothing_else(asked):
    account = f"--as=system:serviceaccount:{NAMESPACE}:daskcomplexity-launcher"
    assert kubectl("auth", "can-i", account, *asked.split(), check=False).stdout.strip() == "no"


def test_a_job_fails_and_its_retry_resumes(cluster, tmp_path):
    table, expected = servers.table_and_result(tmp_path)
    hold, log = servers.Hold(tmp_path), tmp_path / "pods.log"
    mounts = {"/config": tmp_path / "mounted", "/var/run/secrets/kubernetes.io/serviceaccount": tmp_path / "account"}
    config, account = mounts.values()
    config.mkdir(), account.mkdir()
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=daskcomplexity -keyout tls.key -out tls.crt"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    shutil.copy(tmp_path / "tls.crt", tmp_path / "ca.crt")
    (stored,) = items("configmaps", "--field-selector=metadata.name=daskcomplexity")
    for name, text in stored["data"].items():
        (config / name).write_text(text.replace('label = "label"', 'label = "y"').replace(" /tls/", f" {tmp_path}/"))
    shutil.copy(cluster, account / "ca.crt")
    (account / "namespace").write_text(NAMESPACE)
    (account / "token").write_text(kubectl("create", "token", "daskcomplexity-launcher"))

    def start(stack, pod):
        (container,) = pod["spec"]["containers"]
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **servers.SMALL_BLOCKS, **hold.env}
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": PORT}
        # Dummy keys stand for what workload identity would give this account.
        env |= credentials if pod["spec"].get("serviceAccountName") == "daskcomplexity-run" else {}
        env |= {entry["name"]: value(entry, pod) for entry in container.get("env", [])}
        command = " ".join(container["command"] + container.get("args", []))
        command = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], command)
        for inside, outside in mounts.items():
            command = command.replace(f" {inside}", f" {outside}")
        if "DASK_CONFIG" in env:
            env["DASK_CONFIG"] = env["DASK_CONFIG"].replace("/config", str(config))
        command = command.replace("//daskcomplexity-nightly-scheduler:", "//127.0.0.1:")
        return stack.enter_context(servers.started(command.split(), log, env=env, cwd=tmp_path))

    def attempt(stack):
        """Run the Job's next pod, and then those that the operator makes for it."""
        (pod,) = wait_for(lambda: items("pods", "--selector=job-name=tonight", "--field-selector=status.phase=Pending"))
        launcher = start(stack, pod)
        wait_for(lambda: len(items("pods", "--selector=dask.org/cluster-name")) == 4 or launcher.poll() is not None)
        pods = sorted(items("pods", "--selector=dask.org/cluster-name"), key=component)
        assert list(map(component, pods)) == ["job-runner", "scheduler", "worker", "worker"], log.read_text()
        (service,) = items("services")
        assert service["metadata"]["name"] == "daskcomplexity-nightly-scheduler"
        assert service["spec"]["selector"].items() <= pods[1]["metadata"]["labels"].items()
        return pod["metadata"]["name"], launcher, *(start(stack, each) for each in pods)

    def end(pod, process):
        code = process.wait(300)
        state = {"name": "client" if pod == RUNNER else "launcher", "state": {"terminated": {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [state]}
        kubectl("patch", "pod", pod, "--subresource=status", "--type=merge", "--patch", json.dumps({"status": status}))
        return code

    with servers.s3(tmp_path / "s3.log") as (s3, credentials):
        s3.upload_file(str(table), "bucket", "table.parquet")
        for path in filter(Path.is_file, (baseline := tmp_path / "local.zarr").rglob("*")):
            s3.upload_file(str(path), "bucket", f"runs/baseline.zarr/{path.relative_to(baseline)}")
        kubectl("create", "job", "tonight", "--from=cronjob/daskcomplexity")
        with ExitStack() as stack:
            pod, launcher, client, *_ = attempt(stack)
            wait_for(lambda: len(hold.held()) == 2 or client.poll() is not None, 300)
            client.terminate()
            assert (end(RUNNER, client), end(pod, launcher)) == (143, 143), log.read_text()
        hold.release()
        wait_for(lambda: not items("pods", "--selector=dask.org/cluster-name"))
        with ExitStack() as stack:
            pod, launcher, client, *_ = attempt(stack)
            assert (end(RUNNER, client), end(pod, launcher)) == (0, 0), log.read_text()
        (store,) = servers.download(s3, tmp_path / "bucket").glob("runs/[0-9]*.zarr")

    kubectl("wait", "--for=condition=Complete", "job/tonight")
    wait_for(lambda: not items("daskjobs,daskclusters,deployments,services"))
    assert "count.probe: resuming after" in log.read_text()
    assert "Registered to: " in log.read_text() and not re.search(r"Registered to: +tcp:", log.read_text())
    assert re.search(r"Memory: +2.00 GiB", log.read_text())
    assert store.stem == items("jobs")[0]["metadata"]["creationTimestamp"].replace(":", "")
    assert_identical(expected, dc.open_result(store))


def test_a_passed_limit_is_not_retried():
    kubectl("create", "job", "alert", "--from=cronjob/daskcomplexity")
    (pod,) = wait_for(lambda: items("pods", "--selector=job-name=alert"))
    status = {"phase": "Failed", "containerStatuses": [{"name": "launcher", "state": {"terminated": {"exitCode": 3}}}]}
    patch = "--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})
    kubectl("patch", "pod", pod["metadata"]["name"], *patch)
    kubectl("wait", "--for=condition=Failed", "job/alert")
    assert len(items("pods", "--selector=job-name=alert")) == 1


def component(pod):
    return pod["metadata"]["labels"]["dask.org/component"]


def value(entry, pod):
    """An environment variable, as the kubelet would work it out. The scheduler's Service becomes loopback."""
    if "value" in entry:
        return entry["value"].replace(f"daskcomplexity-nightly-scheduler.{NAMESPACE}.svc.cluster.local", "127.0.0.1")
    if label := entry["valueFrom"].get("fieldRef"):
        return pod["metadata"]["labels"][label["fieldPath"].split("'")[1]]
    kind, resource = entry["valueFrom"]["resourceFieldRef"]["resource"].split(".")
    amount = pod["spec"]["containers"][0]["resources"][kind][resource]
    return str(int(amount.removesuffix("Gi")) * 2**30) if amount.endswith("Gi") else amount
