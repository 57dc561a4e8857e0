"""A run from start to finish. `stages.py` has the order of its stages, and `running.py` what surrounds them."""
