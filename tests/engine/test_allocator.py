import os
import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource, numpy
from daskcomplexity.engine.serial import serially

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        numpy.ones(2**18)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(serially(faults))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads Dask's setting")
def test_a_worker_reuses_the_pages_of_temporaries_unless_its_owner_chose_otherwise():
    def faults(**settings):
        environment = {**os.environ, "MALLOC_TRIM_THRESHOLD_": "65536", **settings}
        return int(subprocess.run([sys.executable, "-c", FAULTS], env=environment, stdout=subprocess.PIPE).stdout)

    assert 10 * faults() < faults(MALLOC_MMAP_THRESHOLD_="131072")
