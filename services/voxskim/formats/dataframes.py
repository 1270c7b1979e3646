"""Results as pandas tables. pandas is not a dependency, so it is imported on use."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas


def build_dataframe(
    dtypes: Mapping[str, type], rows: Sequence[Sequence[object]]
) -> pandas.DataFrame:
    """Return `rows` with the columns of `dtypes`. In a float column, None becomes NaN."""
    import pandas

    return pandas.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
