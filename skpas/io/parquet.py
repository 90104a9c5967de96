"""The reader of Parquet files."""

from pathlib import Path

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.io.cells import to_cell
from skpas.io.source import (
    MAX_UNCOMPRESSED_BYTES,
    ReadOptions,
    StoredVariable,
    check_byte_count,
    check_cell_count,
    make_unreadable_error,
)


def read_parquet(path: Path, options: ReadOptions) -> dict[str, StoredVariable]:
    """Read every column, and any named index. A categorical keeps the order of its levels."""
    pyarrow, parquet = import_optional_dependency("pyarrow"), import_optional_dependency("pyarrow.parquet")
    try:
        metadata = parquet.read_metadata(path)
        check_cell_count(path, metadata.num_rows * metadata.num_columns)
        byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        check_byte_count(f"Uncompressed, {path.name!r}", byte_count, MAX_UNCOMPRESSED_BYTES)
        frame = parquet.read_table(path).to_pandas(integer_object_nulls=True)
    except (OSError, pyarrow.ArrowException) as error:
        raise make_unreadable_error(path, "a Parquet file", error) from error
    variables = {}
    indices = [
        frame.index.get_level_values(name).to_series() for name in frame.index.names if name and name not in frame
    ]
    for column in (*indices, *(column for _, column in frame.items())):
        variable = StoredVariable(list(map(to_cell, column.astype(object).where(column.notna(), None))), {}, [])
        if column.dtype == "category":
            levels = tuple(map(to_cell, column.cat.categories))
            variable = variable._replace(levels=levels, measure="ordinal" if column.cat.ordered else "nominal")
        variables[str(column.name)] = variable
    return variables
