"""Files and data frames as tables of named columns, read by DuckDB."""

from .table import Table, open_tables

__all__ = ["Table", "open_tables"]
