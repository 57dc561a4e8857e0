"""From an input to the store's own copy of the table: readers, what each column is, and fingerprints."""
