"""From files and frames to blocks of numbers, wherever those live."""
