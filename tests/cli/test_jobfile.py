from datetime import UTC, datetime
from pathlib import Path

import pytest

from daskcomplexity import InputError
from daskcomplexity.cli.jobfile import job_options
from daskcomplexity.cli.parser import build_parser
from daskcomplexity.settings import split_options

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def options(tmp_path):
    def read(text, *flags):
        (tmp_path / "job.toml").write_text(text)
        return job_options(build_parser().parse_args(["analyze", f"--config={tmp_path}/job.toml", *flags]))

    return read


def test_flags_override_the_file(options):
    text = 'input = "a.csv"\nn_radii = 12\nalpha = 2\nstandardize = true\n[cluster]\nworkers = 3\nthreads = 2'
    assert options(text).input == "a.csv"
    job = options(text, "b.csv", "--n-radii=7", "--no-standardize", "--workers=5")
    assert (job.input, job.analysis) == ("b.csv", {"n_radii": 7, "alpha": 2, "standardize": False})
    assert (job.cluster.workers, job.cluster.threads) == (5, 2)


def test_a_flag_replaces_the_files_cluster_and_the_file_the_environments(options, monkeypatch):
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", "tcp://127.0.0.1:1")
    assert options("").cluster.address == "tcp://127.0.0.1:1"
    assert options('[cluster]\nkind = "slurm"').cluster.address is None
    cluster = options('[cluster]\nkind = "slurm"', "--scheduler=tcp://127.0.0.1:2").cluster
    assert (cluster.kind, cluster.address) == (None, "tcp://127.0.0.1:2")


def test_the_date_in_paths(options):
    text, before = 'output = "{date}.zarr"\nreport = "{x}/{date}.html"\n', datetime.now(UTC).date()
    assert options(text).output in (f"{before}.zarr", f"{datetime.now(UTC).date()}.zarr")
    assert options(text + "date = 2024-02-01").report == "{x}/2024-02-01.html"
    assert options(text + "date = 2024-02-01", "--date=monday").output == "monday.zarr"


def test_none_skips_pca(options):
    assert options('n_components = "none"').analysis == {"n_components": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_radi = 12", "n_radi.*n_radii"),
        ("[cluster]\nwokers = 2", "wokers.*workers"),
        ("workers = 2", r"belongs in the \[cluster\] table"),
        ('cluster = "slurm"', "must be a table"),
        ("n_radii: 12", "must be TOML"),
        ("output = 3", "a path in quotes"),
        ("max_hardness = nan", "a number"),
        ("max_hardness_increase = 0.1", "--baseline"),
        ('[cluster]\nkind = "slrum"', "slurm"),
        ('[cluster]\nkind = "pbs"\nscheduler_file = "s.json"', "only one"),
        ("[cluster]\nworkers = 0", "from 1 up"),
        ("[cluster]\nworkers = 4\nmax_workers = 2", "above max_workers"),
        ("[cluster]\nwalltime = 02:00:00", "in quotes"),
        ('[cluster]\nmemory_limit = "lots"', "2GB"),
        ("[cluster]\njobqueue = 1", "must be a table"),
    ],
)
def test_faults(options, text, message):
    with pytest.raises(InputError, match=message):
        options(text)


@pytest.mark.parametrize("name", ["job.toml", "kubernetes/job.toml"])
def test_the_examples_with_every_key_switched_on(options, name):
    lines = (DEPLOY / name).read_text().splitlines()
    job = options("\n".join(line.removeprefix("# ") if " = " in line or "# [" in line else line for line in lines))
    assert job.max_hardness == 0.4 and split_options(job.analysis)[1].label == "label"
