"""A column, a number, or one scalar SQL expression that can reach no file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats
from ...errors import LogError
from .engine import Connection, connect, explained, literal
from .names import matches, suggestion

MAX_LENGTH = 10_000
_SCALAR = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION"),
    *("CONSTANT", "FUNCTION", "OPERATOR", "TYPE"),
}


@cache
def _sandbox() -> Connection:
    return connect(files=False)


@dataclass(frozen=True)
class Expression:
    """`sql` is a query on the columns c0, c1 and so on. It is None for a number or one column."""

    role: str
    text: str
    columns: tuple[int, ...]
    sql: str | None = None

    @classmethod
    def parse(cls, role: str, text: str | float, names: Sequence[str]) -> "Expression":
        if isinstance(text, str) and len(found := matches(text, names)) == 1:
            return cls(role, names[found[0]], (found[0],))
        try:
            return cls(role, f"{float(text):.15g}", ())
        except (TypeError, ValueError):
            if not isinstance(text, str) or len(text) > MAX_LENGTH:
                raise LogError(
                    f"{role} must be a number, a column, or an expression of at most "
                    f"{MAX_LENGTH:,} characters"
                ) from None
        with _sandbox().cursor() as sandbox, explained(f"{role} {text!r}"):
            tree = _syntax_tree(sandbox, role, text, names)
            columns = _rename_columns(tree, role, text, names)
            (sql,) = sandbox.sql(
                f"SELECT json_deserialize_sql({literal(json.dumps(tree))})"
            ).fetchall()[0]
        return cls(role, text, columns, sql.removeprefix("SELECT "))

    def evaluate(self, values: Mapping[Any, NDArray[Any]], rows: int) -> Floats:
        """A number for each row, with NaN where it has none. `values` holds the columns."""
        if self.sql is None and not self.columns:
            return np.full(rows, float(self.text))
        if self.sql is None and values[self.columns[0]].dtype.kind == "f":
            return values[self.columns[0]]
        inputs = {f"c{column}": _for_sql(values[column]) for column in self.columns}
        sql = self.sql or f"nullif(c{self.columns[0]}, '')::BOOLEAN"
        advice = "" if self.sql else f"; for text, give a test such as \"{self.text} = 'failed'\""
        with _sandbox().cursor() as sandbox, explained(f"{self.role} {self.text!r}", advice):
            sandbox.register("inputs", {"row": np.zeros(rows, np.int8), **inputs})
            # A WHERE clause admits neither aggregates nor anything that changes the row count.
            sandbox.sql(f"SELECT 1 FROM inputs WHERE ({sql}) IS NULL LIMIT 0").fetchall()
            query = f"SELECT coalesce(({sql})::DOUBLE, 'nan') AS result FROM inputs"
            return np.asarray(sandbox.sql(query).fetchnumpy()["result"], dtype=np.float64)


def _for_sql(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind != "O" else values.astype(str)


def _syntax_tree(sandbox: Connection, role: str, text: str, names: Sequence[str]) -> Any:
    def parsed(expression: str) -> Any:
        query = f"SELECT json_serialize_sql({literal(f'SELECT {expression}')})"
        return json.loads(sandbox.sql(query).fetchall()[0][0])

    def frame(tree: Any) -> list[Any]:
        return [{**part["node"], "select_list": None} for part in tree.get("statements", [])]

    tree = parsed(text)
    if frame(tree) == frame(parsed("1")):
        selected = tree["statements"][0]["node"]["select_list"]
        scalar = all(node.get("class", "CASE") in _SCALAR for node in _nodes(selected))
        if len(selected) == 1 and scalar and not selected[0]["alias"]:
            return tree
    raise LogError(
        f"{role} {text!r} is neither a column nor one SQL expression of a row's own cells "
        f"(put double quotes round unusual names): {suggestion(text, names)}"
    )


def _rename_columns(tree: Any, role: str, text: str, names: Sequence[str]) -> tuple[int, ...]:
    columns = set()
    for node in _nodes(tree):
        if node.get("class") == "COLUMN_REF":
            name = ".".join(node["column_names"])  # so that p.x needs no quotes
            found = matches(name, names)
            if len(found) != 1:
                problem = "more than one column" if found else "no column"
                raise LogError(
                    f"{role} {text!r}: there is {problem} {name!r}; {suggestion(name, names)}"
                )
            node["column_names"] = [f"c{found[0]}"]
            columns.add(found[0])
    return tuple(sorted(columns))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node
