"""Answers from a finished result: rules, evaluation, comparison, export, figures and the page."""
