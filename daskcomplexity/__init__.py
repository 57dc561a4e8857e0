"""Find where a labelled dataset is hard to classify, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ComplexityWarning, InputError
from .settings import Settings
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .analysis import analyze
    from .boolean import boolean_variation
    from .estimator import ComplexityAnalyzer
    from .filtering import ComplexityFilter
    from .result import compare, open_result

__all__ = [
    "ComplexityAnalyzer",
    "ComplexityFilter",
    "ComplexityWarning",
    "InputError",
    "Settings",
    "analyze",
    "boolean_variation",
    "compare",
    "open_result",
]

# Imported on first use, so that `--help` does not wait for Dask and scikit-learn.
_MODULES = {
    "ComplexityAnalyzer": ".estimator",
    "ComplexityFilter": ".filtering",
    "analyze": ".analysis",
    "boolean_variation": ".boolean",
    "compare": ".result",
    "open_result": ".result",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
