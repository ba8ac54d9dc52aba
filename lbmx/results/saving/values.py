"""The values that JSON lacks, each as a list of simpler ones."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import scipy.sparse as sp


def _frame(index: Any, names: Any, *columns: Any) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)


def _generator(state: dict) -> np.random.Generator:
    kinds = {
        name: getattr(np.random, name)
        for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
    }
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _random_state(state: tuple) -> np.random.RandomState:
    rng = np.random.RandomState()
    rng.set_state(state)
    return rng


def _time_parts(time: datetime.datetime) -> list[str]:
    zone = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    return [time.isoformat(), zone] if zone else [time.isoformat()]


def _time(text: str, zone: str | None = None) -> Any:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _csr_parts(matrix: Any) -> tuple:
    matrix = matrix.tocsr()
    return (matrix.data, matrix.indices, matrix.indptr), matrix.shape


def _csr(parts: tuple, shape: tuple) -> sp.csr_array:
    matrix = sp.csr_array(parts, shape)
    matrix.check_format()
    return matrix


# Kind -> the type, how to take a value apart, and how to put those parts together.
VALUES: dict[str, tuple[Any, Callable, Callable]] = {
    "float": (float, lambda x: [repr(x)], float),
    "list": (list, list, lambda *items: list(items)),
    "dict": (Mapping, lambda x: x.items(), lambda *pairs: dict(pairs)),
    "range": (range, lambda x: (x.start, x.stop, x.step), range),
    "slice": (slice, lambda x: (x.start, x.stop, x.step), slice),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "dtype": (np.dtype, lambda x: [x.name], np.dtype),
    "time": (datetime.datetime, _time_parts, _time),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "period": (pd.Period, lambda x: (str(x), x.freqstr), pd.Period),
    "duration": (datetime.timedelta, lambda x: [pd.Timedelta(x).value], pd.Timedelta),
    "clock": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "uuid": (UUID, lambda x: [str(x)], UUID),
    "frozenset": (frozenset, list, lambda *items: frozenset(items)),
    "na": (type(pd.NA), lambda x: [], lambda: pd.NA),
    "interval": (pd.Interval, lambda x: (x.left, x.right, x.closed), pd.Interval),
    "index": (pd.Index, lambda x: [x.to_numpy()], pd.Index),
    "series": (pd.Series, lambda x: (x.to_numpy(), x.index), pd.Series),
    "frame": (
        pd.DataFrame,
        lambda x: (x.index, x.columns, *(column.to_numpy() for _, column in x.items())),
        _frame,
    ),
    "sparse": (sp.sparray | sp.spmatrix, _csr_parts, _csr),
    "generator": (np.random.Generator, lambda x: [x.bit_generator.state], _generator),
    "random_state": (np.random.RandomState, lambda x: [x.get_state()], _random_state),
}
