"""Parquet tables."""

from pathlib import Path

import pandas as pd

from lbmx.io import limits
from lbmx.io.options import Options, quoted
from lbmx.io.source import parsing, require
from lbmx.io.tables.table import Table, from_frame


def read_parquet(path: Path, options: Options) -> Table:
    require("pyarrow", "Parquet")
    import pyarrow.parquet
    import pyarrow.types

    with parsing("Parquet"):
        metadata = pyarrow.parquet.read_metadata(path)
        schema = pyarrow.parquet.read_schema(path)
    limits.check_shape((1, metadata.num_columns), metadata.num_rows * metadata.num_columns)
    nested = [field.name for field in schema if pyarrow.types.is_nested(field.type)]
    for name in nested:
        if name not in options.drop:
            raise ValueError(f"a column holds lists; leave it out with --drop {quoted(name)}")
    with parsing("Parquet"):
        frame = pd.read_parquet(path, engine="pyarrow")
    frame[nested] = None
    return from_frame(frame)
