"""Count each row's neighbours per shell, with no distance matrix.

Coordinates are float32, in units of one shell, so a pair's shell is its distance rounded down. The first `numeric`
columns add their squared difference. Each later one is nominal, and adds `mismatch` where the codes differ.

    tile: 16 query rows, one to a vector lane
      │ walks the tree of boxes, a level at a time                        tree.py
      ▼
    leaves: 16 reference rows each, those within some lane's reach
      │ sieved against the tile's box, or against its rows                sieves.py
      ▼
    references, in two lists: with the label of the tile's first row, and without
      │ 16 × 4 distances at a time                                        counting.py
      ▼
    words: a pair is 32 bits, with the bit of its shell set
      │ carry-save adders sum 32 shells at once                           tally.py
      ▼
    bit planes, read out into the rows' counts when the tile is done

Where rows are wide and boxes prune little, a matrix product gives the shells, and only the references near a shell's
edge take the route above (products.py). The counts are the same either way.

Wide tables are counted cell by cell, with the same distances but a plain histogram (cells.py).

More than 32 shells take more words ("windows") over the same distances. Identical rows are counted once
(search/blocks.py). Everything is serial and releases the GIL.

Three habits keep compiling short. The numbers of columns and shells are run-time values, and no step is given a
literal, so each function compiles once per CPU. Python allocates, and compiled code only fills. Loops are unrolled by
tuples of vectors (lanes.py), not by small functions, each of which numba would compile on its own.
"""
