"""scikit-learn's `X`, `y` and `sample_weight` as one frame, which is then read like any other data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, column_or_1d

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label
from dirinet.core.validate import non_negative

_ROWS_AT_ONCE = 4096


class WrongTypeError(DirinetError, TypeError):
    """scikit-learn expects a `TypeError` for input of the wrong kind."""


@contextmanager
def as_own_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about input as `DirinetError`, in its words."""
    try:
        yield
    except DirinetError:
        raise
    except ValueError as error:
        raise DirinetError(str(error)) from None
    except TypeError as error:
        raise WrongTypeError(str(error)) from None


def as_frame(features: Any, estimator: Any) -> pd.DataFrame:
    """A new frame over the same values. A frame keeps its names, and an array's columns are numbered."""
    if isinstance(features, str | os.PathLike):
        raise DirinetError(
            f"X must be a data frame or an array, not the path {str(features)!r}. Read it first."
        )
    if type(features) is dict:  # a sparse DOK matrix is a kind of dict
        with as_own_errors():
            features = pd.DataFrame(features)
    if not isinstance(features, pd.DataFrame):
        other = narwhals.from_native(features, pass_through=True, eager_only=True)
        features = (
            other.to_pandas() if isinstance(other, narwhals.DataFrame) else _array_frame(features, estimator)
        )
    if 0 in features.shape:
        raise DirinetError(f"X has shape {features.shape}, but needs at least one row and one column.")
    for at in np.flatnonzero(features.dtypes == np.dtype(object)).tolist():
        if nested := set(map(type, features.iloc[:, at])) & {dict, list, set, np.ndarray}:
            raise WrongTypeError(
                f"Each cell of the X argument must be a string, a number or a gap, but column "
                f"{features.columns[at]!r} holds a {nested.pop().__name__}."
            )
    return features.copy(deep=False)


def _array_frame(features: Any, estimator: Any) -> pd.DataFrame:
    with as_own_errors():
        array = check_array(_with_gaps(features), dtype=None, ensure_all_finite=False, estimator=estimator)
    if array.dtype.kind in "iu" and array.size > _ROWS_AT_ONCE:
        array = _narrow_columns(array)
    return pd.DataFrame(array, dtype=object if array.dtype.kind == "O" else None, copy=False)


def _with_gaps(values: Any) -> Any:
    """Masked values become None, and a list's NaN among text does not become the text "nan"."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U":
        objects = np.array(values, object)
        return objects if pd.isna(objects).any() else values
    return values


def _narrow_columns(array: np.ndarray) -> np.ndarray:
    """The integers in their smallest type and column by column, the order in which they will be read."""
    dtype = np.result_type(np.min_scalar_type(array.min()), np.min_scalar_type(array.max()))
    columns = np.empty(array.shape[::-1], dtype if dtype.itemsize < array.itemsize else array.dtype)
    for first in range(0, len(array), _ROWS_AT_ONCE):
        columns[:, first : first + _ROWS_AT_ONCE] = array[first : first + _ROWS_AT_ONCE].T
    return columns.T


def as_covariates(covariates: Any, items: pd.DataFrame, estimator: Any) -> pd.DataFrame:
    """A frame whose rows go with those of `items` by position. Columns without names are "z0", "z1", ..."""
    if isinstance(covariates, str) or (
        isinstance(covariates, list | tuple)
        and covariates
        and all(isinstance(c, str) and c in items for c in covariates)
    ):
        raise DirinetError(
            "`covariates` must hold the values, with a row for each case, and not the names of columns. "
            f"Take them out of X, as in covariates=data[{covariates!r:.60}]."
        )
    if not hasattr(covariates, "columns") and np.ndim(covariates) == 1:
        covariates = pd.Series(covariates, name=getattr(covariates, "name", None)).to_frame()
    frame = as_frame(covariates, estimator)
    numbered = isinstance(frame.columns, pd.RangeIndex) or list(frame.columns) == [0]
    frame.columns = names = [f"z{name}" if numbered else label(name) for name in frame.columns]
    if len(frame) != len(items):
        raise DirinetError(f"X has {len(items):,} rows, but `covariates` has {len(frame):,}.")
    if twice := [name for name in names if name in items or names.count(name) > 1]:
        raise DirinetError(
            f"{listing(dict.fromkeys(twice))} is a covariate, and also an item or another covariate. Give "
            "it once."
        )
    return frame.set_axis(items.index)


def as_labels(y: Any, n_rows: int) -> pd.Series:
    """`y` as a series, numbered from 0. A category that no case has is no class, as in scikit-learn."""
    if y is None:
        raise DirinetError("NaiveBayes requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series):
        with as_own_errors():
            values = np.asarray(_with_gaps(y))
            values = values if values.ndim == 1 else column_or_1d(values, warn=True)
        name = getattr(y, "name", None)
        y = pd.Series(values, dtype=object if values.dtype == object else None, name=name, copy=False)
    if len(y) != n_rows:
        raise DirinetError(f"X has {n_rows:,} rows, but y has {len(y):,}: inconsistent numbers of samples.")
    if (numbers := _numbers(y)) is not None and len(odd := numbers[np.isinf(numbers) | _fractional(numbers)]):
        raise DirinetError(
            f"Unknown label type: y is continuous, with values like {odd[0]:g}. A classifier needs classes: "
            "give them as text or whole numbers."
        )
    if isinstance(y.dtype, pd.CategoricalDtype):
        y = y.cat.remove_unused_categories()
    return y.reset_index(drop=True)


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = non_negative(np.asarray(sample_weight), "sample_weight")
    if weights.shape not in ((), (n_rows,)):
        raise DirinetError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    return np.full(n_rows, weights)


def _numbers(column: pd.Series) -> Floats | None:
    """The distinct values of a column of floats, without NaN."""
    is_float = column.dtype.kind == "f" or (
        column.dtype == object and pd.api.types.infer_dtype(column) in ("floating", "mixed-integer-float")
    )
    return np.asarray(pd.Series(column.unique()).dropna(), float) if is_float else None


def _fractional(numbers: Floats) -> Any:
    return numbers != np.round(numbers)
