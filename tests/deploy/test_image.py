"""The image, built and run by buildah on a base that run.sh bootstraps."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.deploy
ROOT = Path(__file__).parents[2]


def test_the_image_builds_and_runs_the_demo_without_root(tmp_path):
    def buildah(*arguments):
        storage = ["--storage-driver=vfs", f"--root={tmp_path}/images", f"--runroot={tmp_path}/run"]
        done = subprocess.run(["buildah", *storage, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    base = buildah("from", "scratch")
    buildah("add", base, ROOT / ".tools/base", "/")
    # pip in the build trusts what this host trusts.
    buildah("add", base, Path(ssl.get_default_verify_paths().cafile).resolve(), "/etc/ssl/certs/ca-certificates.crt")
    buildah("commit", "--rm", base, "base")
    buildah(
        "build", "--isolation=chroot", "--build-arg=BASE=localhost/base", "-f", "deploy/Dockerfile", "-t", "ours", "."
    )

    container = buildah("from", "localhost/ours")
    config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    inside = "run", "--isolation=chroot", container, "--"
    assert buildah(*inside, "id", "-u") == "10001"
    compiled = buildah(*inside, "find", "/var/cache/daskcomplexity", "-name", "*.nbc")
    assert json.loads(buildah(*inside, *config["Entrypoint"], "demo", "--json", "--workers=1"))["rows"] == 569
    assert compiled and buildah(*inside, "find", "/var/cache/daskcomplexity", "-name", "*.nbc") == compiled
    pinned = (ROOT / "deploy/constraints.txt").read_text().lower().replace("_", "-").split()
    installed = buildah(*inside, "pip", "freeze", "--exclude=daskcomplexity").lower().replace("_", "-").split()
    assert not set(installed).difference(pinned)
    # What the Kubernetes manifests need of it.
    buildah(*inside, "python", "-c", "import s3fs, yaml")
    buildah(*inside, "dask", "worker", "--help")
    buildah("rm", "--all")
    buildah("rmi", "--all")
