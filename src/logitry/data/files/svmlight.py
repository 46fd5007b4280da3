"""The svmlight format, `label index:value ...`, which stays sparse as one column of lists."""

from collections.abc import Iterator

import polars as pl

from logitry.data.files.reader import Cells, Reader, Selection
from logitry.data.tables.sparse_rows import SPARSE
from logitry.errors import InputError

MAX_INDEX = 100_000_000


class Svmlight(Reader):
    settings = ("encoding",)

    def _open(self) -> list[str]:
        return ["label", "features"]

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        first = 1
        for block in self._lines(min(selection.block_bytes, 2 << 20)):
            text = pl.Series("text", block.decode().split("\n")[:-1])
            words = pl.col("text").str.replace("#.*", "").str.extract_all(r"\S+")
            rows = (
                text.to_frame()
                .select(line=pl.int_range(pl.len()) + first, words=words)
                .filter(pl.col("words").list.len() > 0)
            )
            first += len(text)
            # An unlabelled line starts with its first pair.
            word = rows["words"].list.first()
            label = word.set(word.str.contains(":"), None).alias("label")
            frame = pl.DataFrame([label, self._features(rows)])
            yield Cells(frame[list(selection.columns)], rows["line"])

    def _features(self, rows: pl.DataFrame) -> pl.Series:
        word, index = pl.col("words"), pl.col("index")
        parts = word.str.splitn(":", 2).struct
        is_label = pl.col("line").is_first_distinct() & ~word.str.contains(":")
        pairs = (
            rows.explode("words")
            .filter(~is_label & ~word.str.starts_with("qid:"))
            .with_columns(
                index=parts[0].cast(pl.Int32, strict=False),
                value=parts[1].cast(pl.Float64, strict=False),
            )
        )
        valid = index.is_between(0, MAX_INDEX) & pl.col("value").is_finite()
        self._refuse(
            pairs.filter(~valid.fill_null(False)),
            f"is not index:value, with an index from 0 to {MAX_INDEX:,} and a finite value",
        )
        position = pl.col("line") * (MAX_INDEX + 1) + index
        if not pairs.select((position.diff() > 0).all()).item():
            self._refuse(pairs.filter(~position.is_first_distinct()), "repeats an index")
        lists = pairs.group_by("line").agg(features=pl.struct("index", "value"))
        features = rows.join(lists, on="line", how="left", maintain_order="left")["features"]
        return features.to_frame().select(pl.first().fill_null(pl.lit([], SPARSE))).to_series()

    def _refuse(self, pairs: pl.DataFrame, reason: str) -> None:
        if pairs.height:
            line, word = pairs[0, "line"], pairs[0, "words"]
            raise InputError(f"{self.name}, line {line}: {word[:60]!r} {reason}.")
