"""The table that a comparison returns."""

from typing import Any

import pandas as pd


class Comparison(pd.DataFrame):
    """A DataFrame whose column of fitted estimators is left out of prints and exports."""

    @property
    def _constructor(self) -> type:
        return Comparison

    def _plain(self, columns: Any = None) -> pd.DataFrame:
        table = pd.DataFrame(self)
        return table.drop(columns="model", errors="ignore") if columns is None else table

    def __repr__(self) -> str:
        return repr(self._plain())

    def _repr_html_(self) -> str | None:
        return self._plain()._repr_html_()

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        return self._plain(options.get("columns")).to_csv(*arguments, **options)

    def to_latex(self, *arguments: Any, **options: Any) -> Any:
        """As a DataFrame's, with special characters escaped and numbers rounded."""
        defaults = {"index": self.index.dtype.kind != "i", "escape": True, "na_rep": "--"}
        defaults |= {"index_names": False}
        defaults |= {"float_format": lambda x: f"{x:z.{1 if abs(x) >= 100 else 3}f}"}
        return self._plain(options.get("columns")).to_latex(*arguments, **defaults | options)
