"""Who is near whom: blocks, pages, the ladder of samples, and the compiled kernels."""
