"""What a conditional density's model needs to know of the columns, and which it can take as its target."""

from __future__ import annotations

from parzen._inputs.schema import Labels, Schema
from parzen._prediction.model import ConditionalModel
from parzen._prediction.stages import FEWEST_ROWS, fit_model
from parzen._sample import Sample


def check_target(schema: Schema) -> None:
    column = schema.columns[-1]
    if isinstance(column.codec, Labels):
        raise ValueError("the target holds categories; that is a job for a classifier")
    if column.domain.periodic:
        raise ValueError("the target cannot have a period; cut the circle, and give bounds")


def model_of(schema: Schema, sample: Sample, finds_zero: bool) -> ConditionalModel:
    """The model of the last column. If it ``finds_zero``, a column that is never negative ends there."""
    if sample.rows < FEWEST_ROWS:
        raise ValueError(f"a conditional density needs at least {FEWEST_ROWS} rows, and there are {sample.rows}")
    *predictors, target = schema.columns
    is_date = getattr(target.codec, "dtype", "").startswith("datetime")
    has_zero = finds_zero and target.domain.is_whole_line and not (target.is_log or is_date)
    is_categorical = [isinstance(column.codec, Labels) for column in predictors]
    domains = [column.domain for column in schema.columns]
    return fit_model(sample, domains, is_categorical, target.is_log, float(-target.origin) + 0.0 if has_zero else None)
