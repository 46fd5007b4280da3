"""From what the user asked for, through summaries that add up over chunks, to a schema."""
