"""Write internal/dataset/testdata: the same Zebra-CoT rows as pyarrow stores them in several ways.

Run from the repository's root: python scripts/golden/zebra.py
"""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

OUT = Path("internal/dataset/testdata")
ROWS = 7
CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def encode_png(level: int) -> bytes:
    """Return an image of one gray level, by which a test can tell it."""
    file = io.BytesIO()
    Image.new("L", (2, 2), level).save(file, "PNG")
    return file.getvalue()


def format_image_reference(column: str) -> str:
    return f"<image_start>[{column}]<image_end>"


def build_table(text: pa.DataType, cell: pa.DataType = CELL) -> pa.Table:
    def build_image_column(first: int, every: int = 1) -> pa.Array:
        cells = [{"bytes": encode_png(first + i)} if i % every == 0 else None for i in range(ROWS)]
        return pa.array(cells, cell)

    traces = [
        f"THOUGHT 0: Look {i}.\n\n{format_image_reference('reasoning_image_1')}\n\nTHOUGHT 1: Done."
        + (format_image_reference("reasoning_image_10") if i % 2 == 0 else "")
        for i in range(ROWS)
    ]
    return pa.table(
        {
            "Question": pa.array(
                [f"{format_image_reference('problem_image_1')}\nWhy {i}?" for i in range(ROWS)],
                text,
            ),
            "Text Reasoning Trace": pa.array(traces, text),
            "Final Answer": pa.array([str(i) for i in range(ROWS)], text),
            "problem_image_1": build_image_column(0),
            "reasoning_image_1": build_image_column(100),
            "reasoning_image_10": build_image_column(200, every=2),
        }
    )


def write_parquet(name: str, rows: pa.Table, **options: Any) -> None:
    pq.write_table(rows, OUT / f"{name}.parquet", write_statistics=False, **options)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    plain = build_table(pa.string())
    large = pa.struct([("bytes", pa.large_binary()), ("path", pa.large_string())])
    write_parquet("snappy", plain)
    write_parquet("zstd-large", build_table(pa.large_string(), large), compression="zstd")
    write_parquet(
        "gzip-dictionary",
        build_table(pa.dictionary(pa.int32(), pa.string())),
        compression="gzip",
    )
    write_parquet("row-groups", plain, row_group_size=3)
    write_parquet(
        "pages-v2",
        plain,
        data_page_version="2.0",
        data_page_size=1,
        write_batch_size=2,
        use_dictionary=False,
    )
    # Once its dictionary is full, a column goes on in plain pages.
    write_parquet("dictionary-overflow", plain, dictionary_pagesize_limit=100, write_batch_size=2)
    # Inferred types: a column or a field that is always None has the type null.
    inferred = build_table(pa.string(), pa.struct([("bytes", pa.binary()), ("path", pa.null())]))
    inferred = inferred.set_column(2, "Final Answer", pa.array(range(ROWS)))
    inferred = inferred.append_column("problem_image_2", pa.nulls(ROWS))
    write_parquet("inferred-types", inferred.append_column("tags", pa.array([["a", "b"]] * ROWS)))
