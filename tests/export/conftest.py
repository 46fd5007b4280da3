"""Each target runs an export on a Polars frame, and returns its predictions and probabilities.

PostgreSQL takes part if LOGITRY_POSTGRES names the folder of its programs, as in `.ci/postgres`.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, name, connection):
        self.name, self.connection = name, connection

    def load(self, frame, table="rows"):
        names = {pl.Float64: "DOUBLE PRECISION", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN"}
        names[pl.List] = "TEXT" if self.name == "sqlite" else "DOUBLE PRECISION[]"
        columns = [f"{quoted(n)} {names.get(type(t), 'TEXT')}" for n, t in frame.schema.items()]
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        if self.name == "duckdb":
            self.connection.register("given", frame.to_arrow())
            self.connection.execute(f"INSERT INTO {quoted(table)} SELECT * FROM given")
        elif self.name == "sqlite":
            rows = [[json.dumps(x) if type(x) is list else x for x in row] for row in frame.rows()]
            marks = ", ".join("?" * frame.width)
            self.connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", rows)
        else:
            with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)

    def query(self, text):
        """The names of the columns, and the rows."""
        cursor = self.connection.execute(text)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def __call__(self, model, frame, **options):
        self.load(frame)
        _, rows = self.query(model.to_sql("rows", self.name, **options))
        return [row[0] for row in rows], np.array([row[1:] for row in rows], float)


class Runtime:
    name = "onnx"

    def __call__(self, model, frame, **options):
        import onnx

        onnxruntime = pytest.importorskip("onnxruntime")
        exported, feed = model.to_onnx(**options), {}
        onnx.checker.check_model(exported, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1  # Idle threads would spin.
        session = onnxruntime.InferenceSession(exported.SerializeToString(), settings)
        for each in session.get_inputs():
            column = frame[each.name]
            if each.type == "tensor(string)":
                feed[each.name] = column.cast(pl.String).fill_null("").to_numpy()
            else:
                gap = np.full(each.shape[1:], np.nan)
                feed[each.name] = np.array(
                    [gap if x is None else x for x in column.to_list()], float
                )
        labels, chances = session.run(["prediction", "probabilities"], feed)
        return [None if x == "" or x != x else x for x in labels.tolist()], chances


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, which listens only on a socket in a private folder."""
    if not (programs := os.environ.get("LOGITRY_POSTGRES")):
        pytest.skip("PostgreSQL is a longer check: run .ci/postgres")
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(programs, program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -F")
        try:
            with psycopg.connect(
                host=folder,
                user="tester",
                dbname="postgres",
                autocommit=True,
                prepare_threshold=None,
            ) as connection:
                yield Database("postgres", connection)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="session")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database("sqlite", connection)


@pytest.fixture(scope="session")
def duckdb():
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        yield Database("duckdb", connection)


@pytest.fixture(scope="session")
def onnx():
    return Runtime()


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "onnx"])
def target(request):
    return request.getfixturevalue(request.param)
