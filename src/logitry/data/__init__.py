"""From files and frames to blocks of numbers.

`source` is the way in: it opens any data as chunks of `tables`. `learning` looks at them and at the
parsed `formulas` to choose an `encoding`, which turns each chunk into a block of a data set.
"""
