"""Draw the pictures of the README and the docs again: python docs/figures.py [FOLDER].

Each page's own Python blocks are run in order. The figure that a block leaves open is saved under
the name of the next image on the page, so the pictures cannot drift from the code beside them.
"""

import contextlib
import io
import re
import shutil
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import logitry

DOCS = Path(__file__).resolve().parent
BLOCK_OR_IMAGE = re.compile(
    r"```python\n(?P<code>.*?)```|\]\((?:docs/)?images/(?P<image>[\w-]+\.png)\)", re.S
)


def draw(page: str, folder: Path) -> list[Path]:
    namespace: dict[str, object] = {}
    saved = []
    with (
        TemporaryDirectory() as scratch,  # For the files that the examples write.
        contextlib.chdir(scratch),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        shutil.copytree(DOCS.parent / "examples", "examples")
        for part in BLOCK_OR_IMAGE.finditer(page):
            if part["code"]:
                exec(part["code"], namespace)
                continue
            saved.append(folder / part["image"])
            figure = plt.figure(plt.get_fignums()[-1])
            figure.savefig(saved[-1], dpi=130, metadata={"Software": None})
            plt.close(figure)
    return saved


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", logitry.LogitryWarning)  # The page provokes some on purpose.
    target = Path(sys.argv[1]).resolve() if sys.argv[1:] else DOCS / "images"
    target.mkdir(parents=True, exist_ok=True)
    for name in ("../README.md", "theory.md", "paper.md", "scorecard.md"):
        print(*draw((DOCS / name).read_text(encoding="utf-8"), target), sep="\n")
