"""The sizes past which a file is refused, before memory or time is spent on it."""

MAX_SIDE = 10_000_000
MAX_ENTRIES = 500_000_000
MAX_TEXT_BYTES = 2**31


def check_shape(shape: tuple[int, ...], stored: int | None = None) -> None:
    """`stored` counts a sparse matrix's entries; a dense one stores every cell."""
    size = " x ".join(f"{side:,}" for side in shape)
    if len(shape) != 2:
        raise ValueError(f"it holds an array of shape {tuple(shape)}, not a matrix")
    if max(shape) > MAX_SIDE:
        raise ValueError(f"a matrix of {size} is past the limit of {MAX_SIDE:,} rows or columns")
    entries = int(shape[0]) * int(shape[1]) if stored is None else stored
    if entries > MAX_ENTRIES:
        raise ValueError(
            f"a matrix of {size} with {entries:,} stored cells is past the limit of {MAX_ENTRIES:,}"
        )


def check_text_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise ValueError(
            f"it is past the limit of {MAX_TEXT_BYTES:,} bytes of text; use .npz, .h5ad or Parquet"
        )
