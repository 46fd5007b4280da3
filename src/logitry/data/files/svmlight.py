"""The svmlight format, `label index:value ...`, which stays sparse as one column of lists."""

from collections.abc import Iterator

import polars as pl

from logitry.data.encoding.predictors import Features
from logitry.data.encoding.schema import Schema
from logitry.data.files.reader import Cells, Reader, Selection
from logitry.data.tables.sparse_rows import SPARSE
from logitry.errors import InputError

MAX_INDEX = 100_000_000


class Svmlight(Reader):
    settings = ("encoding",)

    def _open(self) -> list[str]:
        self._fitted: tuple[int, int] | None = None  # The lowest and highest index of a model.
        self._lowest, self._highest = MAX_INDEX, -1
        return ["label", "features"]

    def expect(self, schema: Schema) -> None:
        for predictor in schema.design.predictors:
            if isinstance(predictor, Features):
                self._fitted = predictor.indices[0], predictor.indices[-1]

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
            if "label" in selection.columns and selection.kinds.get("label") != "verbatim":
                self._refuse(
                    rows.with_columns(words=label).filter(label.str.contains(",")),
                    "is several labels, and a model has one outcome. Save a file for each label, "
                    "with 1 where a row has it and 0 where it does not",
                )
            frame = pl.DataFrame([label, self._features(rows)])
            yield Cells(frame[list(selection.columns)], rows["line"])
        self._notice_another_base()

    def _notice_another_base(self) -> None:
        """Some programs count features from 0 and others from 1, and a file does not say which."""
        if self._fitted is None:
            return
        lowest, highest = self._fitted
        from_zero = self._lowest == 0 < lowest
        if from_zero or (lowest == 0 < self._lowest and self._highest == highest + 1):
            self.notify(
                f"{self.name} has feature indices from {self._lowest} to {self._highest}, and the "
                f"model from {lowest} to {highest}. If one counts from 0 and the other from 1, "
                "every prediction is wrong: save both with the same first index."
            )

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
        if pairs.height:
            low, high = pairs.select(low=index.min(), high=index.max()).row(0)
            self._lowest, self._highest = min(self._lowest, low), max(self._highest, high)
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
