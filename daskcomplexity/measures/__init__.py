"""The formulas, as NumPy over counts and columns. Nothing here knows of Dask or Zarr."""
