"""What the build and the loader must agree on. The build reads this before NumPy is installed."""

from hashlib import sha256
from pathlib import Path

# The core is compiled once for each of these, from the lowest up, with these flags. The baseline
# is SSE2 on x86-64. On any other processor it is the only one, and on ARM it is NEON.
INSTRUCTION_SETS = {
    "baseline": "",
    "avx2": "-mavx2 -mfma",
    "avx512": "-mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512",
}


def library_name(instruction_set: str, is_windows: bool) -> str:
    return f"core-{instruction_set}.{'dll' if is_windows else 'so'}"


def source_digest(folder: Path) -> int:
    """Return a number that changes with any edit to the C++, and fits a signed 64-bit integer."""
    sources = sorted([*folder.glob("*.cpp"), *folder.glob("*.h")])
    return int.from_bytes(sha256(b"".join(map(Path.read_bytes, sources))).digest()[:7])
