"""Files and data frames as tables of named columns, read by DuckDB."""

from .sources import open_tables
from .table import Table

__all__ = ["Table", "open_tables"]
