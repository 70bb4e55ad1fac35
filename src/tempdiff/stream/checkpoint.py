"""A checkpoint: a model file that also holds a stream's progress."""

import glob
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ..bases.general import LINE_AND_BUMPS, General
from ..errors import LogError
from ..estimation import Folds, Moments, Traces, ValueEquation
from ..files import PathLike
from ..learners.audit import Audit, Opinion
from ..learners.conditioning import Conditioning, Preconditioner
from ..learners.ctlspe import PolicyEvaluation
from ..learners.cttd import TemporalDifferential
from ..learners.roughness import Roughness
from ..learners.session import Session
from ..logs.tables.dialect import Dialect, Numerals
from ..model import archive, format1
from ..model.format1 import Saved
from ..model.schema import MODELS, Record, Schema
from ..steps import Feed, RowBuffer, Rows, Stepper, Survey, Target
from .clock import Clock
from .history import History
from .order import RunTimes
from .parser import Spelling
from .progress import Bookmark, Progress
from .tracker import Tracker

_ALGORITHM = "target equation traces half_life initial"


class _TrackerRecord(Record):
    """Runs are saved in tables, since an array for each would be slow to write."""

    def of(self, instance: object) -> dict[str, Any]:
        contents = super().of(instance)
        tables = [(sorted(runs), runs) for runs in contents["carried"]]
        packed = [(np.array(keys), np.array([runs[k] for k in keys])) for keys, runs in tables]
        return contents | {"carried": packed}

    def build(self, contents: dict[str, Any]) -> Any:
        runs = [dict(zip(keys.tolist(), table, strict=True)) for keys, table in contents["carried"]]
        return super().build(contents | {"carried": runs})


CHECKPOINTS: Schema = MODELS | {
    "Progress": Record(
        Progress,
        "settings learned spelling bookmark runs left_out rows snapshot snapshot_rows "
        "snapshot_due held last_rows history",
    ),
    "History": Record(History, "forced window due misses tracker"),
    "Tracker": _TrackerRecord(Tracker, "model origin carried"),
    "Spelling": Record(Spelling, "dialect clock holds_text labels latest_names"),
    "Dialect": Record(Dialect, "separator names numerals starts_with_number"),
    "Numerals": Record(Numerals, "decimal either_mark"),
    "Clock": Record(Clock, "timebase ticks_per_unit format"),
    "Bookmark": Record(Bookmark, "lines first digest next_digest samples"),
    "RunTimes": Record(RunTimes, "going ended learned restarts pace doubted unseen"),
    "Session": Record(
        Session,
        "feed algorithm method basis unused_columns categories warm_up_range audit roughness",
    ),
    "Audit": Record(Audit, "size opinions credit earlier_doubt earlier_steps"),
    "Roughness": Record(Roughness, "tested"),
    "Opinion": Record(Opinion, "equation traces folds"),
    "Feed": Record(Feed, "target buffer stepper survey filler filled_runs filled_cells"),
    "Target": Record(Target, "discount_rate average"),
    "Rows": Record(Rows, "time state reward episode terminal payoff closing action"),
    "RowBuffer": Record(
        RowBuffer,
        "columns timebase reward_held max_gap warm_up_rows received waiting runs left_out "
        "run_numbers latest_times parts",
    ),
    "Stepper": Record(
        Stepper,
        "discount_rate interpolation length outages gaps clock last_time carried carried_fresh "
        "carried_clock carried_limits",
    ),
    "Survey": Record(
        Survey,
        "low high states keys labelled left share steps runs_begun duration endings terminal_rows "
        "earns earnings",
    ),
    "ValueEquation": Record(ValueEquation, "features average"),
    "Traces": Record(Traces, "instrument open"),
    "Moments": Record(Moments, "steps duration clock system gram one_step scatter"),
    "Folds": Record(Folds, "half_life parts total"),
    "CT-LSPE": Record(PolicyEvaluation, f"{_ALGORITHM} penalty folds coefficients lag"),
    "CT-TD": Record(
        TemporalDifferential,
        f"{_ALGORITHM} learning_rate plain learns_level coefficients weighted_sum level_sums "
        "occupancy conditioning preconditioner moments stale total_weight steps time clock "
        "reward_size discounting diverged",
    ),
    "Conditioning": Record(Conditioning, "first second motion discount"),
    "Preconditioner": Record(Preconditioner, "center precision slowness"),
}


@contextmanager
def claimed(path: PathLike) -> Iterator[None]:
    """One stream at a time may use a checkpoint. The system frees the lock even after a kill."""
    target = Path(path).resolve()
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(target.with_name(f".{target.name}.lock"), timeout=0))
        except Timeout:
            raise LogError(
                f"another stream is using {path}: stop it, or give this one its own --checkpoint"
            ) from None
        yield


def save(path: PathLike, progress: Progress, learned: Progress) -> None:
    """The file's model is that of `learned`, which has also learned any rows held back."""
    learner, model = progress.learner, learned.model_or_reason()
    for buffer in (learner.buffer, progress.history and progress.history.window):
        if buffer:
            buffer.compact()
    saved = replace(progress, learned=learner.session or learner.buffer)
    archive.write(
        path,
        CHECKPOINTS,
        private=True,
        model=None if isinstance(model, str) else model,
        progress=saved,
    )


def resume(path: PathLike, fresh: Progress) -> Progress:
    """The checkpoint's progress, if it was made with the same settings."""
    saved = archive.read(path, (), "progress", CHECKPOINTS, upgrade)
    if not isinstance(saved, Progress):
        raise LogError(f"{path} is a model, not a checkpoint: give --checkpoint another name")
    earlier_default = repr(LINE_AND_BUMPS)  # a stream that began with it in format 1 keeps it
    if isinstance(fresh.learner.basis, General) and saved.settings.get("basis") == earlier_default:
        fresh.learner.basis, fresh.settings["basis"] = LINE_AND_BUMPS, earlier_default
    for name, now in fresh.settings.items():
        if (before := saved.settings.get(name, now)) != now:
            raise LogError(
                f"{path} was made with --{name.replace('_', '-')} {before}, and now it is "
                f"{now}: use the same settings, or a new --checkpoint"
            )
    target = Path(path).resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.part"):
        draft.unlink()  # a kill in the middle of a write left it
    saved.learner, state, saved.learned = fresh.learner, saved.learned, None
    if isinstance(state, Session):
        saved.learner.session, state = state, state.feed.buffer
    saved.learner.buffer = state
    return saved


_KINDS = {"Inbox": "RowBuffer", "Frame": "Preconditioner", "Equation": "ValueEquation"}
_KINDS |= {"Flow": "CT-LSPE", "TemporalDifferential": "CT-TD"}


def upgrade(record: Saved) -> Saved:
    """Add what a record lacked in format 1, and drop what it no longer has."""
    record = format1.upgrade(record)
    kind, old = _KINDS.get(record.kind, record.kind), record.fields
    match kind:
        case "Rows":
            old["action"] = old["state"][:, :0]
            old["closing"] = np.zeros(len(old["state"]), np.bool_)
        case "Stepper":
            old["gaps"] = None
        case "Traces":
            old["instrument"] = Saved("Instrument", {"memory": old.pop("memory"), "lagged": False})
        case "Moments":
            old |= _moments(**old).fields
        case "Folds":
            old["total"] = old["total"] or _moments()
        case "Survey":
            old["earnings"] = np.tile([-np.inf, np.inf], (2, 2, 1))
        case "Bookmark":
            old["samples"] = []
        case "Clock":
            old["format"] = None
        case "CTLSPE" | "CTTD":  # a learner's settings now come from the command line alone
            return Saved(kind, {"learned": _learned(old)})
        case "Progress":
            return Saved(kind, _progress(old))
    return Saved(kind, old)


def _kept(kind: str, fields: dict[str, Any]) -> Saved:
    return Saved(kind, {name: fields[name] for name in CHECKPOINTS[kind].fields.split()})


def _moments(**sums: Any) -> Saved:
    absent = dict.fromkeys(("system", "gram", "one_step", "scatter"), np.zeros(()))
    return Saved("Moments", {"steps": 0.0, "duration": 0.0, "clock": 0.0} | absent | sums)


def _learned(learner: dict[str, Any]) -> Saved | None:
    if learner["_inbox"] is None:
        return None
    warm_up = {"warm_up_rows": learner["_warm_up_rows"]}
    buffer = _kept("RowBuffer", learner["_inbox"].fields | warm_up)
    if learner["_session"] is None:
        return buffer
    session = learner["_session"].fields
    kind, state = session["algorithm"].kind, session["algorithm"].fields
    equation, survey = state["equation"].fields, _kept("Survey", session["survey"].fields | session)
    target = _kept("Target", session["stepper"].fields | equation)
    state |= {"target": target, "equation": _kept("ValueEquation", equation)}
    state |= {"preconditioner": state.get("frame"), "moments": state.get("moments") or _moments()}
    session |= {"filler": None, "filled_runs": None, "filled_cells": 0}
    feed = _kept("Feed", session | {"target": target, "buffer": buffer, "survey": survey})
    session |= {"audit": None, "roughness": Saved("Roughness", {"tested": None})}
    return _kept("Session", session | {"feed": feed, "algorithm": _kept(kind, equation | state)})


def _last_gaps(learned: Saved | None) -> dict[str, tuple[float, ...]]:
    """Format 1 believed any stamp. A wrong one is its run's last, and the way back is this gap."""
    if learned is None:
        return {}
    buffer = learned.fields["feed"].fields["buffer"] if learned.kind == "Session" else learned
    times: dict[int, tuple[float, float]] = {}
    for part in buffer.fields["parts"]:
        for run, time in zip(
            part.fields["episode"].tolist(), part.fields["time"].tolist(), strict=True
        ):
            times[run] = (times.get(run, (0.0, -np.inf))[1], time)
    runs = buffer.fields["run_numbers"].items()
    return {label or "": (-np.inf, *times[run]) for label, run in runs if run in times}


def _progress(old: dict[str, Any]) -> dict[str, Any]:
    spelling, decimal = old["spelling"].fields, old["settings"]["decimal"]
    header = spelling["header"].fields
    either_mark = decimal == "unset" and header["separator"] == ";"
    numerals = Saved(
        "Numerals", {"decimal": "," if decimal == "," else ".", "either_mark": either_mark}
    )
    dialect = Saved("Dialect", header | {"numerals": numerals, "starts_with_number": False})
    spelling |= {"dialect": dialect, "labels": {}, "latest_names": header["names"]}
    old |= old["learner"].fields | {"held": {}, "last_rows": {}, "history": None}
    old["runs"].fields.update(pace=0.0, doubted={}, unseen=_last_gaps(old["learned"]))
    if spelling["on_trial"]:  # a state's kind was still open, so these few rows are read again
        spelling |= {"clock": None, "holds_text": {}}
        old |= {"learned": None, "rows": 0}
        old["runs"].fields.update(going={}, ended={})
    return _kept("Progress", old | {"spelling": _kept("Spelling", spelling)}).fields
