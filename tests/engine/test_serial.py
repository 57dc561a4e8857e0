import os
import subprocess
import sys

PROGRAM = """
import sys
import threading
import numpy as np
import daskcomplexity as dc
from threadpoolctl import threadpool_info

X = np.random.default_rng(0).normal(size=(200, 3))
dc.analyze(X, X[:, 0] > 0, measures=("ho_basu", "duplicates"))
print("sklearn" in sys.modules)

def note_threads(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_kmeans_single_lloyd" and "sklearn" in frame.f_code.co_filename:
        found.update((pool["user_api"], pool["num_threads"]) for pool in threadpool_info())

found = set()
threading.settrace(note_threads)
dc.analyze(X, X[:, 0] > 0, measures="mrca", space="pca")
print(sorted(found))
"""


def test_scikit_learn_is_loaded_only_for_work_and_then_runs_on_one_thread():
    env = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", PROGRAM], env=env, text=True)
    assert printed.splitlines() == ["False", "[('blas', 1), ('openmp', 1)]"]
