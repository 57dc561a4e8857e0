"""xarray datasets. xarray decodes its own Zarr stores: their fill values, scales, dates and durations."""

from collections import Counter
from typing import Any

from ...errors import InputError, quoted

_STANDARD_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def has_dimension_names(array: Any) -> bool:
    return bool(getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS"))


def open_dataset(group: Any, where: str) -> Any:
    """A lazy dataset, of which no row has been read."""
    try:
        import xarray
    except ImportError:
        raise InputError(f"{where} is an xarray store. To read it, install daskcomplexity[xarray].") from None
    decode_times = {
        name: xarray.coders.CFDatetimeCoder(time_unit="us") if _holds_dates(array) else False
        for name, array in group.arrays()
    }
    try:
        return xarray.open_dataset(
            group.store,  # type: ignore[arg-type]
            engine="zarr",
            group=group.path or None,
            consolidated=group.metadata.consolidated_metadata is not None,
            cache=False,
            create_default_indexes=False,
            decode_coords="all",
            decode_times=decode_times,
            decode_timedelta=True,
        )
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"xarray cannot decode {where} ({error}). Correct its attributes, and save it again."
        ) from None


def _holds_dates(array: Any) -> bool:
    """Months, years and the days of a model's calendar are no fixed number of seconds, so they stay plain numbers."""
    units, calendar = str(array.attrs.get("units")), str(array.attrs.get("calendar", "standard"))
    return calendar.lower() in _STANDARD_CALENDARS and not units.lower().startswith(("month", "year"))


def row_dimension(dataset: Any) -> Any:
    """The dimension that most data variables have. Among equals it is the one that comes first."""
    variables = [dataset.variables[name] for name in sorted(dataset.data_vars, key=str)]
    dimensions = Counter(dimension for variable in variables for dimension in variable.dims)
    if not dimensions:
        raise InputError("The xarray dataset has no data variable with a dimension. Give one with a value per row.")
    return dimensions.most_common(1)[0][0]


def table_variables(dataset: Any) -> tuple[dict[str, Any], list[str], list[str]]:
    """The variables that have a value for each row, the names of the coordinates among them, and notes on the rest."""
    rows = row_dimension(dataset)
    data = {str(name): dataset.variables[name] for name in sorted(dataset.data_vars, key=str)}
    along_rows = [str(name) for name in dataset.coords if dataset.variables[name].dims == (rows,)]
    coordinates = sorted(along_rows, key=lambda name: (name != rows, name))
    columns = {name: variable.transpose(rows, ...) for name, variable in data.items() if rows in variable.dims}
    others = [name for name in data if name not in columns]
    notes = [f'Left out, since they do not run along "{rows}": {quoted(others)}.'] if others else []
    return {name: dataset.variables[name] for name in coordinates} | columns, coordinates, notes
