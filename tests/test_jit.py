"""The compiled code's cache, and the private names of numba that jit.py relies on."""

import importlib.util
import re
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import daskcomplexity
from daskcomplexity import jit


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Imports one kernel anew at each call, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache [1]"))
    source = tmp_path / "kernel.py"
    source.write_text("from daskcomplexity.jit import jit\n@jit\ndef double(x):\n    return 2 * x\n")

    def load():
        spec = importlib.util.spec_from_file_location("kernel", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernel", module)
        spec.loader.exec_module(module)
        return module.double

    return load


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "flipped bit": lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_rebuilt(fresh_kernel, tmp_path, files, damage):
    assert not jit.is_cached(fresh_kernel())
    assert fresh_kernel()(21) == 42
    (file,) = tmp_path.rglob(files)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))

    rebuilt, loaded = fresh_kernel(), fresh_kernel()
    assert rebuilt(21) == 42 and rebuilt.stats.cache_misses
    assert jit.is_cached(loaded) and loaded(21) == 42 and not loaded.stats.cache_misses


def test_compiling_goes_through_our_hook_under_numbas_lock(fresh_kernel, monkeypatch):
    locked = []
    monkeypatch.setattr(jit, "_cache_files", lambda *_: locked.append(jit.global_compiler_lock.is_locked()) or [])
    fresh_kernel()(21)
    assert locked == [True, True]


def test_inner_steps_have_no_wrappers_and_no_runtime():
    def first(values):
        return values[0]

    step = jit.inline(first)
    assert numba.njit(lambda values: step(values))(np.ones(2)) == 1
    code = step.inspect_llvm(step.signatures[0])
    assert not re.search(r"define .*(cpython|cfunc)", code) and "NRT_incref" not in code


def test_the_helpers_for_intrinsics_exist():
    package = Path(daskcomplexity.__file__).parent
    sources = {file.relative_to(package).as_posix(): file.read_text() for file in package.rglob("*.py")}
    assert [name for name, text in sources.items() if "numba.core" in text] == ["jit.py"]
    used = {name for text in sources.values() for name in re.findall(r"cgutils\.(\w+)", text)}
    assert used and all(hasattr(jit.cgutils, name) for name in used)
