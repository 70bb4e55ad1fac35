"""A column, a number, or one scalar SQL expression that can reach no file."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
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
_NULL_TESTS = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_COALESCE"}
_MISLEADING = {  # by name and number of arguments, where that matters
    ("max", None): "max works down a column; within a row, write greatest(a, b)",
    ("min", None): "min works down a column; within a row, write least(a, b)",
    ("log", 1): "log has base 10; write ln(x) or log10(x)",
}
_FLOORED = {"//": "fdiv", "%": "fmod", "mod": "fmod"}
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")""")


@dataclass(frozen=True)
class Expression:
    """`sql` is a query on the columns c0, c1 and so on. It is None for a number or one column.

    Under a test for NULL it reads n0, n1 and so on, in which empty text is NULL. Elsewhere
    empty text is '', so that a reward of `event = 'failed'` is 0 in a row with no event.
    """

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
        subject = f"{role} {text!r}"
        with connect(files=False) as sandbox, explained(subject):
            tree = _syntax_tree(sandbox, subject, _tidied(text, subject), names)
            columns = _rename_columns(tree, subject, names)
            _refuse_misleading(tree, subject)
            _negate_after_powers(tree, subject)
            _mend_arithmetic(sandbox, tree)
            query = f"SELECT json_deserialize_sql({literal(json.dumps(tree))})"
            sql = sandbox.sql(query).fetchall()[0][0]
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
        with connect(files=False) as sandbox, explained(f"{self.role} {self.text!r}", advice):
            sandbox.register("inputs", {"row": np.zeros(rows, np.int8), **inputs})
            cells = (_cell_sql(k, values[k].dtype.kind == "O") for k in self.columns)
            table = f"(SELECT {', '.join(['row', *cells])} FROM inputs)"
            # A WHERE clause admits neither aggregates nor anything that changes the row count.
            sandbox.sql(f"SELECT 1 FROM {table} WHERE ({sql}) IS NULL LIMIT 0").fetchall()
            query = f"SELECT coalesce(({sql})::DOUBLE, 'nan') AS result FROM {table}"
            return np.asarray(sandbox.sql(query).fetchnumpy()["result"], dtype=np.float64)

    def needs_number(self, column: int) -> bool:
        """Whether the SQL makes sense with a number in this column, but not with text."""

        def binds(kind: str) -> bool:
            cells = dict.fromkeys(self.columns, "NULL") | {column: f"NULL::{kind}"}
            row = ", ".join(f"{cell} AS c{k}, {cell} AS n{k}" for k, cell in cells.items())
            try:
                with connect(files=False) as sandbox:
                    sandbox.sql(f"DESCRIBE SELECT {self.sql} FROM (SELECT {row})").fetchall()
            except duckdb.Error:
                return False
            return True

        return self.sql is not None and not binds("VARCHAR") and binds("DOUBLE")


def _cell_sql(k: int, is_text: bool) -> str:
    if is_text:
        return f"c{k}::VARCHAR AS c{k}, nullif(c{k}::VARCHAR, '') AS n{k}"
    return f"c{k}, c{k} AS n{k}"


def _for_sql(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind != "O" else values.astype(str)


def _tidied(text: str, subject: str) -> str:
    """SQL drops all that follows --, and takes the ^- of x^-2 for one operator."""
    parts = _QUOTED.split(text)
    if any("--" in part or "/*" in part for part in parts[::2]):
        raise LogError(f"{subject}: -- and /* start a comment in SQL; remove it, or write a - (-b)")
    parts[::2] = [re.sub(r"(?<=[\^%=])(?=[-+])", " ", part) for part in parts[::2]]
    return "".join(parts)


def _parsed(sandbox: Connection, expression: str) -> Any:
    query = f"SELECT json_serialize_sql({literal(f'SELECT {expression}')})"
    return json.loads(sandbox.sql(query).fetchall()[0][0])


def _syntax_tree(sandbox: Connection, subject: str, text: str, names: Sequence[str]) -> Any:
    def frame(tree: Any) -> list[Any]:
        return [{**part["node"], "select_list": None} for part in tree.get("statements", [])]

    tree = _parsed(sandbox, text)
    if frame(tree) == frame(_parsed(sandbox, "1")):
        selected = tree["statements"][0]["node"]["select_list"]
        scalar = all(node.get("class", "CASE") in _SCALAR for node in _nodes(selected))
        if len(selected) == 1 and scalar and not selected[0]["alias"]:
            return tree
    raise LogError(
        f"{subject} is neither a column nor one SQL expression of a row's own cells "
        f"(put double quotes round unusual names): {suggestion(text, names)}"
    )


def _rename_columns(tree: Any, subject: str, names: Sequence[str]) -> tuple[int, ...]:
    columns = set()
    tests = [node for node in _nodes(tree) if str(node.get("type")) in _NULL_TESTS]
    tested = {id(node) for node in _nodes(tests)}
    for node in _nodes(tree):
        if node.get("class") == "COLUMN_REF":
            name = ".".join(node["column_names"])  # so that p.x needs no quotes
            found = matches(name, names)
            if len(found) != 1:
                problem = "more than one column" if found else "no column"
                raise LogError(f"{subject}: there is {problem} {name!r}; {suggestion(name, names)}")
            node["column_names"] = [f"{'n' if id(node) in tested else 'c'}{found[0]}"]
            columns.add(found[0])
    return tuple(sorted(columns))


def _refuse_misleading(tree: Any, subject: str) -> None:
    for node in _nodes(tree):
        name, count = node.get("function_name", "").lower(), len(node.get("arguments", ()))
        if fault := _MISLEADING.get((name, None)) or _MISLEADING.get((name, count)):
            raise LogError(f"{subject}: in SQL, {fault}")


def _mend_arithmetic(sandbox: Connection, tree: Any) -> None:
    """Make // and % round down, as in Python, and greatest and least empty if an argument is."""
    for node in list(_nodes(tree)):
        name = node.get("function_name", "").lower()
        if name in _FLOORED:
            node |= _function(_FLOORED[name]) | {"is_operator": False}
        elif name in ("greatest", "least"):
            # Through a list, since repeating the arguments would double the SQL at each nesting.
            step = f"lambda a, b: if(a IS NULL OR b IS NULL, NULL, {name}(a, b))"
            fold = _parsed(sandbox, f"list_reduce([], {step})")["statements"][0]["node"]
            values, function = fold["select_list"][0]["arguments"]
            values["expression"] = node | _function("list_value")
            node |= _function("list_reduce") | {"arguments": [values, function]}


def _function(name: str) -> dict[str, Any]:
    return {"function_name": name, "qualified_name": {"path": [name]}}


def _negate_after_powers(tree: Any, subject: str) -> None:
    """DuckDB reads -x^2 as (-x)^2. Make it -(x^2), unless the brackets were written."""
    powers = [node for node in _nodes(tree) if _is_power(node)]
    if powers and any(map(_is_chained, _nodes(tree))):
        raise LogError(f"{subject}: a chain such as a^b^c or +-a^b is unclear; add brackets")
    for power in reversed(powers):  # inner ones first
        _lift_minus(power)


def _is_power(node: dict[str, Any]) -> bool:
    return node.get("function_name") in ("^", "**") and len(node["arguments"]) == 2


def _is_chained(node: dict[str, Any]) -> bool:
    """DuckDB gives the inner operators of a chain such as a^b^c a location of length 0."""
    is_sign = node.get("function_name") in ("+", "-") and len(node["arguments"]) == 1
    return (is_sign or _is_power(node)) and not node["query_location_length"]


def _lift_minus(node: dict[str, Any]) -> None:
    base, exponent = (argument["expression"] for argument in node["arguments"])
    if base["query_location"] != node["query_location"]:  # a bracket comes first
        return
    if base.get("function_name") == "-" and len(base["arguments"]) == 1:
        unsigned = base["arguments"][0]["expression"]
    elif base["class"] == "CONSTANT" and base["literal"].get("text", "").startswith("-"):
        unsigned = base | {"literal": base["literal"] | {"text": base["literal"]["text"][1:]}}
    else:
        return

    def call(name: str, *operands: Any) -> dict[str, Any]:
        arguments = [{"name": "", "expression": operand} for operand in operands]
        return node | _function(name) | {"arguments": arguments}

    node |= call("-", call("^", unsigned, exponent))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node
