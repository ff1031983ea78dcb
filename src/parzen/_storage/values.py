"""Names, labels and options as JSON: plain where JSON has the type, and otherwise an object with one tag."""

from __future__ import annotations

import datetime as dt
import decimal
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "decimal": decimal.Decimal,
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "timedelta": lambda parts: dt.timedelta(*parts),
    "datetime64": lambda parts: np.datetime64(*parts),
    "timedelta64": lambda parts: np.timedelta64(*parts),
    "tuple": lambda items: tuple(map(read_value, items)),
    "dict": lambda pairs: dict(map(read_value, pairs)),
    "interval": lambda parts: _interval(*map(read_value, parts)),
}


def write_value(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {type(value).__name__: [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]]}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list | np.ndarray):
        return [write_value(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": write_value(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [write_value(list(pair)) for pair in value.items()]}
    for kind in (dt.datetime, dt.date, dt.time):
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat()}
    if isinstance(value, dt.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    if "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Interval):
        return {"interval": write_value([value.left, value.right, value.closed])}
    raise ValueError(f"the name or label {value!r:.60}, a {type(value).__name__}, cannot be saved; convert it to text")


def read_value(value: Any) -> Any:
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _READERS[tag](content)
    return [read_value(item) for item in value] if isinstance(value, list) else value


def _interval(left: Any, right: Any, closed: str) -> Any:
    import pandas as pd

    return pd.IntervalIndex.from_arrays([left], [right], closed)[0]
