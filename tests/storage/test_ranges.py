"""Reading stretches of working objects, and several arrays at once, from a disk and from an object store."""

import uuid

import numpy as np
import pytest
from fsspec import register_implementation
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.memory import MemoryFileSystem

from daskcomplexity.storage.store import ATTRIBUTE, FORMAT, DamagedStore, Store, write_group
from daskcomplexity.storage.work import LostWork, WorkArea, running_checksums

PAGE = 2**16


class SideBySide(AsyncFileSystemWrapper):
    """Memory behind the interface of an object store."""

    protocol = "sidebyside"

    def __init__(self, **_):
        super().__init__(MemoryFileSystem(), asynchronous=False)


register_implementation("sidebyside", SideBySide, clobber=True)


@pytest.fixture(params=["disk", "object store"])
def url(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"sidebyside:///{uuid.uuid4().hex}"


@pytest.fixture
def pages(url):
    """Two objects of 40 pages each."""
    content = np.random.default_rng(0).integers(0, 256, (2, 40, PAGE), np.uint8)
    for number, block in enumerate(content):
        WorkArea(url, "run").write(f"pages/{number}", [block])
        WorkArea(url, "run").mark_done(f"pages/{number}", None)
    return content


def read(url, pages, stretches):
    spans = [(f"pages/{block}", start * PAGE, stop * PAGE) for block, start, stop in stretches]
    checksums = [running_checksums(pages[block])[[start, stop]].tolist() for block, start, stop in stretches]
    target = np.empty(sum(stop - start for _, start, stop in spans), np.uint8)
    WorkArea(url, "run").read_stretches(spans, checksums, target)
    return target.reshape(-1, PAGE)


def test_stretches_come_whole_across_small_and_large_gaps(url, pages):
    stretches = [(0, 0, 2), (0, 3, 4), (0, 30, 40), (1, 30, 31), (1, 31, 33), (0, 5, 6)]
    expected = np.concatenate([pages[block, start:stop] for block, start, stop in stretches])
    np.testing.assert_array_equal(read(url, pages, stretches), expected)


@pytest.mark.parametrize("fault", ["flipped", "cut within", "cut before", "missing"])
def test_a_faulty_stretch_is_refused_and_its_task_runs_again(url, pages, fault):
    work, stored = WorkArea(url, "run"), pages[1].ravel().copy()
    stored[21 * PAGE] ^= fault == "flipped"
    work.files.write("pages/1", stored[: {"cut within": 21 * PAGE, "cut before": PAGE}.get(fault)].tobytes())
    if fault == "missing":
        work.files.remove("pages/1")
    with pytest.raises(LostWork, match="pages/1"):
        read(url, pages, [(0, 0, 3), (1, 20, 22)])
    assert work.marker("pages/0") and not work.marker("pages/1")


def test_several_arrays_are_read_together_and_the_damaged_one_is_named(url):
    write_group(url, "", {ATTRIBUTE: {"format": FORMAT, "run": "run"}})
    store, arrays = Store(url, "run"), {"flat": np.arange(10.0), "wide": np.arange(30).reshape(10, 3)}
    for (path, values), chunk_rows in zip(arrays.items(), (4, 3)):
        store.create(path, values.shape, values.dtype, "ab"[: values.ndim], chunk_rows)
        for start in range(0, 10, chunk_rows):
            store.write_chunk(start, {path: values[start : start + chunk_rows]})
    for rows in (slice(None), slice(5, 9), slice(7, 7), slice(9, 99)):
        for path, values in Store(url, "run", uuid.uuid4().hex).read_all(list(arrays), rows).items():
            np.testing.assert_array_equal(values, arrays[path][rows], strict=True)
    store.files.remove("wide/c/1/0")
    with pytest.raises(DamagedStore, match=r'"wide".*a chunk is missing'):
        store.read_all(list(arrays))
