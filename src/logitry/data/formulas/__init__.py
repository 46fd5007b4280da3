"""The formula language: parsed into terms and arithmetic, and never evaluated as Python."""
