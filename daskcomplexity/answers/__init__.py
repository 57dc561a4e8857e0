"""What a finished run can tell: rows, rules, evaluation, comparison, export and the report."""
