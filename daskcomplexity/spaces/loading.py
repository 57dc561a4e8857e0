"""Read a space back from a store."""

from functools import lru_cache

from ..storage.store import Store
from .learned import LearnedSpace
from .projection import ProjectedSpace
from .space import LinearSpace, Space


@lru_cache(maxsize=4)
def load_space(store: Store, name: str) -> Space:
    attributes = store.attributes(f"spaces/{name}")
    stored = store.read_all([f"spaces/{name}/{array}" for array in attributes["arrays"]])
    arrays = dict(zip(attributes["arrays"], stored.values()))
    if attributes.get("learned"):
        return LearnedSpace(name, arrays["corners"])
    return (ProjectedSpace if attributes["external"] else LinearSpace).from_arrays(name, arrays)
