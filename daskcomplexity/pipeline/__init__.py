"""One file per stage of the pipeline. Each reads the store and writes to it, through Dask tasks."""
