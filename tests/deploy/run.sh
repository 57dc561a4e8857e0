#!/bin/bash
# Install Slurm, Kubernetes, the Dask operator, SeaweedFS and buildah, and run the checks that need them. Needs root on
# Debian, and micromamba. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "These checks start Slurm, so they need root." >&2; exit 1; }
command -v micromamba >/dev/null || { echo "Install micromamba: it fetches Kubernetes and etcd." >&2; exit 1; }

packages=(slurmctld slurmd slurm-client munge iproute2 openssl buildah debootstrap)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
fi
mkdir -p .tools
[ -x .tools/kubernetes/bin/kube-apiserver ] ||
    micromamba create --yes --quiet --prefix "$PWD/.tools/kubernetes" -c conda-forge kubernetes-server kubernetes-client etcd
[ -x .tools/seaweedfs/bin/weed ] || micromamba create --yes --quiet --prefix "$PWD/.tools/seaweedfs" -c conda-forge seaweedfs
if [ ! -x .tools/operator/bin/kopf ]; then
    .venv/bin/python -m venv .tools/operator
    .tools/operator/bin/pip install --quiet dask-kubernetes
fi
# The image's base is made here, so that no image registry is needed.
if [ ! -e .tools/base.done ]; then
    rm -rf .tools/base
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm .tools/base >.tools/base.log
    touch .tools/base.done
fi

export PATH=$PWD/.venv/bin:$PWD/.tools/kubernetes/bin:$PWD/.tools/seaweedfs/bin:$PATH
# Status 5 means that the arguments selected none of these tests.
checks() { "$@" || [ $? = 5 ]; }
# The servers run where there is no network but loopback. Slurm resolves no name unless a second address is there.
checks unshare --net bash -c 'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && exec "$@"' - \
    pytest -m deploy tests/deploy --ignore tests/deploy/test_image.py "$@"
checks pytest -m deploy tests/deploy/test_image.py "$@"
