"""The two committed files: what tuning chose, and what the last races measured."""

import json
from pathlib import Path

TUNING = Path(__file__).with_name("tuning.json")
RESULTS = Path(__file__).with_name("results.json")


def read(path):
    return json.loads(path.read_text()) if path.exists() else {}


def update(path, name, entry):
    """Replace one entry and keep the others."""
    entries = read(path) | {name: entry}
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_text(json.dumps(dict(sorted(entries.items())), indent=1) + "\n")
    unfinished.replace(path)
