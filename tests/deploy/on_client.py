"""What the client's host runs: on_client.py FUNCTION ARGUMENTS. The function's value goes to answer.json."""

import hashlib
import json
import logging
import multiprocessing
import random
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import daskcomplexity as dc
from daskcomplexity.pipeline.status import store_status
from daskcomplexity.settings import DEFAULT_MEASURES

SCHEDULER = "tcp://10.77.0.2:8786"
BUCKET = "s3://bucket"
WITH_NEAREST = (*DEFAULT_MEASURES, "nearest")
warnings.simplefilter("ignore")


def make_bucket():
    import s3fs

    for _ in range(120):
        try:
            s3fs.S3FileSystem().mkdirs("bucket", exist_ok=True)
            return s3fs.S3FileSystem().pipe_file("bucket/ready", b"yes") and None
        except Exception as error:  # The server is still starting.
            fault = error
            time.sleep(1)
    raise fault


def write_table(name, rows, seed=0):
    """Numbers with gaps, categories and a date, in S3 and on the client's own disk."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((rows, 4)).round(3), columns=list("abcd"))
    shop = rng.integers(0, 40, rows)
    signal = np.sin(2 * table.a) + table.b + np.cos(shop) / 2 + rng.standard_normal(rows) / 2
    table = table.assign(
        d=table.d.mask(rng.random(rows) < 0.03),
        shop=pd.Categorical.from_codes(shop, [f"shop {k}" for k in range(40)]),
        channel=rng.choice(["web", "phone", "till"], rows),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        y=np.where(signal > 0, "yes", "no"),
    )
    for path in (f"{name}.parquet", f"{BUCKET}/{name}.parquet"):
        table.to_parquet(path, row_group_size=125_000)


def bits(frame):
    return hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy()).hexdigest()


def bits_of(result):
    rows = result.to_dataframe().compute(scheduler="threads")
    return [bits(rows), {key: value for key, value in result.summary.items() if key != "run"}]


def analyze(table, output, local, measures=DEFAULT_MEASURES):
    folder, client = (".", False) if local else (BUCKET, Client(SCHEDULER, set_as_default=False))
    options = {"label": "y", "output": f"{folder}/{output}.zarr", "measures": measures, "client": client}
    return dc.analyze(f"{folder}/{table}.parquet", **options), folder


def run(table, output, local=False):
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    return bits_of(analyze(table, output, local)[0])


def seconds_of_run(table, output):
    return analyze(table, output, False)[0].summary["run"]["seconds"]


def whole_job(local):
    import fsspec

    result, folder = analyze("large", "large", local, WITH_NEAREST)
    result.report(f"{folder}/report.html")
    result.export(f"{folder}/parts", parts=True)
    scored = result.score(f"{folder}/new.parquet", output=f"{folder}/scored.zarr")
    with fsspec.open(f"{folder}/report.html", "rb") as page, fsspec.open(f"{folder}/parts/_SUCCESS"):
        report = hashlib.sha256(page.read()).hexdigest()
    exported = pd.read_parquet(f"{folder}/parts")
    nearest = bits(pd.DataFrame(result.nearest.compute(scheduler="threads")))
    return {
        "rows": bits_of(result),
        "nearest": nearest,
        "report": report,
        "parts": bits(exported),
        "scored": bits_of(scored),
    }


def first_use_with_no_output():
    from sklearn.datasets import load_breast_cancer

    with Client(SCHEDULER):
        result = dc.analyze(*load_breast_cancer(return_X_y=True))
        return [len(result.hardest(3)), len(result.mri.compute()), result.summary["run"]["workers"]]


def _attempt(output):
    analyze("small", output, False)


def kill_again_and_again(kills):
    """Kill the client of small runs at seeded moments. Returns the stages that were hit, and each run's bits."""
    context, dice, stages, found = multiprocessing.get_context("forkserver"), random.Random(0), Counter(), []
    context.set_forkserver_preload(["__main__", "daskcomplexity.analysis", "s3fs", "sklearn.cluster"])
    analyze("small", "warm-up", False)
    seconds = seconds_of_run("small", "undisturbed")
    while stages.total() < kills:
        output = f"killed-{len(found)}"
        while True:
            client = context.Process(target=_attempt, args=(output,))
            client.start()
            client.join(dice.uniform(0, 0.6 * seconds))
            if client.exitcode is not None:
                assert client.exitcode == 0
                break
            client.kill()
            stages[_stage_of(f"{BUCKET}/{output}.zarr")] += 1
        found.append(bits_of(dc.open_result(f"{BUCKET}/{output}.zarr")))
    return stages, found


def _stage_of(url):
    try:
        status = store_status(url)
    except dc.InputError:
        return "before the store"
    begun = [stage["name"] for stage in status["stages"] if stage["state"] == "begun"]
    return begun[-1] if begun else "tidying"


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
