"""Let go of what a process has kept of a run, such as reference blocks and learners."""

import sys


def forget_runs() -> None:
    """Every cache of ours that holds data has a bound. Those without one hold only what the process has loaded."""
    for name, module in list(sys.modules.items()):
        if name.startswith("daskcomplexity."):
            for value in list(vars(module).values()):
                is_ours = hasattr(value, "cache_parameters") and value.__module__ == name
                if is_ours and value.cache_parameters()["maxsize"] is not None:
                    value.cache_clear()
