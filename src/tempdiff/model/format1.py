"""Upgrading the models and policies of format 1, a record at a time, from the innermost."""

import math
from dataclasses import dataclass
from typing import Any

_KINDS = {"Reading": "Interpolation", "History": "Filter"}
_FIELDS = {"reading": "interpolation", "menu": "action_set", "habits": "behaviour_coefficients"}


@dataclass(frozen=True)
class Saved:
    """A record as it stands in a file, before anything is built from it."""

    kind: str
    fields: dict[str, Any]


def upgrade(record: Saved) -> Saved:
    fields = {_FIELDS.get(name, name): value for name, value in record.fields.items()}
    if record.kind == "Facts":
        fields |= {"instrument": None, "gaps": None, "shared_memories": None, "paid_as": "rate"}
        fields["filled_cells"] = 0
    if record.kind == "History":
        width, smoothed = len(fields["readings"].fields["state"]), fields.pop("smoothed")
        means = Saved("RunningMeans", {"columns": smoothed, "memories": fields.pop("memories")})
        means.fields["held"] = False
        added = range(width + 2, width + 2 + len(smoothed) * len(means.fields["memories"]))
        fields |= {"parts": (means,), "kept": (*range(width), *added), "readout": None}
    if record.kind == "Support":
        fields["profiles"] = ()
    if record.kind == "Validation":
        fields |= {"alone": None, "importance": None, "half_life": math.inf, "effective_share": 1.0}
    if record.kind == "Skill":
        fields["share_seen"] = 1.0
    if record.kind == "ValueFunction":
        fields["timebase"].fields["origin"], fields["margins"] = 0, None
        fields |= {"pasts": (), "trust": None, "filler": None, "filter": fields.pop("history")}
        fields |= {"spread": None, "curves": None}
        if fields["columns"].fields["reward"] == "payoff":
            fields["facts"].fields["paid_as"] = "payoff"
        if validation := fields["validation"]:
            instrument = {"memory": validation.fields["memory"], "lagged": False}
            fields["facts"].fields["instrument"] = Saved("Instrument", instrument)
    return Saved(_KINDS.get(record.kind, record.kind), fields)
