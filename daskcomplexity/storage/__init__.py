"""The Zarr store: the lasting format, and the working area with its done markers."""
