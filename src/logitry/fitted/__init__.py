"""A schema and its coefficients: what they predict, and how they are stored."""
