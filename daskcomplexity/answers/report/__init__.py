"""The report: a module for each of the reader's questions, in the order that `page` gives them.

Each returns a `blocks.Section`: an answer in one sentence, what shows it, and any advice that follows from it.
"""
