"""What a fitted model says, as tables and figures. These load Polars."""
