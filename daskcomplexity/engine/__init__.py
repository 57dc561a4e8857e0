"""Steps on Dask, with done markers, the shuffle and progress. It knows nothing of rows or measures."""
