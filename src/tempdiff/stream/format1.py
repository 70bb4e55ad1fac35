"""Upgrading the stream's records in a checkpoint of format 1."""

from typing import Any

Record = tuple[str, dict[str, Any]]  # a kind and its fields


def upgrade(kind: str, fields: dict[str, Any]) -> Record:
    """All is done at `Progress`, since the `Header` inside it needs its decimal setting."""
    if kind != "Progress":
        return kind, fields
    spelling = fields["spelling"][1]
    header, decimal = spelling["header"][1], fields["settings"]["decimal"]
    either_mark = decimal == "unset" and header["separator"] == ";"
    numerals = {"decimal": "," if decimal == "," else ".", "either_mark": either_mark}
    dialect = header | {"numerals": ("Numerals", numerals), "starts_with_number": False}
    decided = {"clock": spelling["clock"], "holds_text": spelling["holds_text"]}
    fields = {name: value for name, value in fields.items() if name != "lines_on_trial"}
    if spelling["on_trial"]:  # a state's kind was still open, so these few rows are read again
        method, learner = fields["learner"]
        settings = {name: value for name, value in learner.items() if not name.startswith("_")}
        fields = {name: fields[name] for name in ("settings", "bookmark")}
        fields["learner"], decided = (method, settings), {}
    return kind, fields | {"spelling": ("Spelling", {"dialect": ("Dialect", dialect), **decided})}
