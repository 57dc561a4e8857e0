"""Find the rows near each row of a large, wide table, where boxes prune nothing.

    views.py      the coordinates in which cells are drawn: a space's, or those of the distance of `nearest`
    centres.py    short sketches of those coordinates, and k-means on sketches with nominal columns
    partition.py  two levels of k-means: groups from a sample, then cells of a fixed size within each group
    pages.py      move what a search compares into the partition's blocks, as a page for each cell
    probing.py    the cells that a row visits: the nearest ones, until they hold a budget of rows

Two searches stand on these. Each sets its budget from the exact answers for a few hundred seeded rows.

    counting.py   count the rows of the visited cells in shells, and a sample of all other rows
    tuning.py     the budget for that
    searching.py  keep the nearest rows of the visited cells
    shortlist.py  for long vectors, narrow those down by their sketches first
    sharing.py    whether both can use one partition

A search's task holds one block's rows, and reads the pages that they visit. Groups and cells depend on the table and
the seed alone. Blocks are only bundles of them, so no result depends on the layout.
"""
