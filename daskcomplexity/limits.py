"""The largest inputs that are accepted. docs/reference/limits.md states the same figures."""

ROWS = 2_000_000_000
COLUMNS = 20_000
ENCODED_COLUMNS = 50_000
CLASSES = 100_000
LEVELS = 1_000_000
RADII = 1_000
REGIONS = 100
NEAREST = 250
SHELLS = 4_096
WORKBOOK_BYTES = 100_000_000
LIBSVM_BYTES = 1_000_000_000
