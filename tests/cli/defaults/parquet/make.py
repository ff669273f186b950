"""Writes the small Parquet files beside this script, each of which decodes to gigabytes. It needs pyarrow."""

from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet


def repeated(text: str, times: int) -> pyarrow.Array:
    return pyarrow.DictionaryArray.from_arrays(numpy.zeros(times, "int32"), [text])


def write(name: str, steps: pyarrow.Array, rows: int = 1, **options: object) -> None:
    offsets = numpy.arange(0, len(steps) + 1, len(steps) // rows, "int32")
    table = pyarrow.table({"steps": pyarrow.ListArray.from_arrays(offsets, steps)})
    file = Path(__file__).with_name(f"{name}.parquet")
    pyarrow.parquet.write_table(table, file, store_schema=False, write_statistics=False, **options)


write("many-steps", repeated("a", 30_000_000))
write("long-steps", repeated("a" * 60_000, 100_000))
write("many-rows", repeated("a" * 60_000, 100_000), rows=1_000)
write("long-key", pyarrow.StructArray.from_arrays([repeated("a", 90_000)], ["k" * 10_000]))
write("prefixes", pyarrow.array(["a" * 60_000] * 10_000), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
