"""What a model knows of its columns, and how that turns any table into a block of numbers."""
