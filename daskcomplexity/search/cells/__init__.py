"""The nearest rows of a large table, from the cells of a k-means. Boxes prune nothing in hundreds of dimensions.

    centres.py    fit about √rows centres on a sample, and draw a few hundred pilot rows
    blocks.py     give each row its cell, find the pilot's exact nearest on the way, and sort the rows into blocks
    probing.py    which other cells a row must search, tuned until the pilot reaches the recall
    searching.py  a task for each block: search its rows' cells, and send what was found to each row's chunk

A task reads the cells that it needs, one at a time, so no row is stored twice and no lists have to be merged.
"""
