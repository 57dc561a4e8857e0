"""The names of a frame's columns, where the user's columns stand beside ours. No clash may lose a column."""

from collections.abc import Container

from ..storage.table import Table

# We keep these names. With any other clash the user's column keeps its name, and ours gives way.
_RESERVED = (
    *("row", "label", "hardness", "mri", "mri_error", "region", "region_name", "isolated"),
    *("variation", "variation_error", "cohesiveness"),
)


def free_name(name: str, source: str, taken: Container[str]) -> str:
    """The name, followed by its source in brackets as often as it takes to differ from those that are taken."""
    while name in taken:
        name = f"{name} ({source})"
    return name


def input_names(table: Table) -> dict[str, str]:
    """For each of the user's columns, the name under which it appears beside ours."""
    carried = [column for column in table.carried if column["role"] != "index"]
    names = {column["name"]: column["name"] for column in (*carried, *table.features)}
    taken = {*names, *_RESERVED}
    return names | {name: free_name(name, "input", taken) for name in _RESERVED if name in names}
