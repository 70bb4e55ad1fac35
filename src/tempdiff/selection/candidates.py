"""The candidates: which groups of features it may use, and how freely."""

from collections.abc import Collection
from dataclasses import dataclass

from .dictionary import BOWL, CURVES, DEGREES, GIVEN, JOINT, LOCAL, PLANE

FREE = 1e-9
RARE = "rare states"  # the group that every candidate leaves free
PENALTIES = (1e-7, 1e-5, 1e-3, 3e-2, 0.5)


@dataclass(frozen=True)
class Candidate:
    """A penalty for each group in use, relative to what the data say about its features."""

    penalties: tuple[tuple[str, float], ...] = ()
    follows_reward: bool = False  # one more free feature: the reward, as a function of the state

    def __str__(self) -> str:
        names = [name for name, _ in self.penalties]
        degrees = [name for name in names if name in DEGREES]
        # Of the shapes along a few directions, the richest speaks for the others.
        implied = [name for name in (PLANE, BOWL, CURVES, JOINT) if name in names][:-1]
        names = [name for name in names if name not in implied]
        parts = degrees[-1:] + [_LABELS.get(name, name) for name in names if name not in DEGREES]
        if sum(name in LOCAL for name in names) > 1:
            parts = ["all features"] + [GIVEN] * ((GIVEN, FREE) in self.penalties)
        return " + ".join(parts + ["the reward's shape"] * self.follows_reward) or "constant"


_LABELS = {
    "additive": "kernels on each column",
    "narrow": "narrow kernels",
    "wide": "wide kernels",
    "index": "kernels along two directions",
    "table": "a value for each state",
    "by category": "a curve for each category",
}


def candidate_of(groups: Collection[str], follows: bool, **penalties: float) -> Candidate:
    penalties.setdefault("categories", FREE)
    penalties[RARE] = FREE
    used = tuple((name, penalty) for name, penalty in penalties.items() if name in groups)
    return Candidate(used, follows)


def everything(groups: Collection[str], penalty: float) -> Candidate:
    """Every feature, with those that are few left free."""
    penalties = dict.fromkeys(groups, penalty) | dict.fromkeys(DEGREES[:2], penalty / 1000)
    return candidate_of(groups, True, **penalties | {"categories": penalty / 1000})


def all_candidates(groups: Collection[str]) -> list[Candidate]:
    """The simplest comes first."""
    candidates = [candidate_of({RARE} & set(groups), follows) for follows in (False, True)]
    for degree in range(1, len(DEGREES) + 1):
        free = dict.fromkeys(DEGREES[:degree], FREE)
        candidates += [candidate_of(groups, follows, **free) for follows in (False, True)]
    for penalty in PENALTIES:
        candidates.append(everything(groups, penalty))
        for name in (name for name in LOCAL if name in groups):
            candidates.append(
                candidate_of(groups, True, linear=min(penalty, 0.1), **{name: penalty})
            )
    if PLANE in groups:
        plane, bowl = {PLANE: FREE}, {PLANE: FREE, BOWL: FREE}
        shapes = [plane, bowl]
        for penalty in PENALTIES[1:]:
            curves = {CURVES: penalty}
            shapes += [plane | curves, bowl | curves | {JOINT: penalty}]
            shapes.append(plane | curves | {"linear": min(penalty, 0.1)})
        candidates += [candidate_of(groups, False, **shape) for shape in shapes]
    if GIVEN in groups:
        candidates += [
            candidate_of(groups, False, **{GIVEN: each}) for each in (FREE, *PENALTIES[1:4])
        ]
        for penalty in PENALTIES[2:]:  # it may hold only a part of V
            others = dict(everything(groups, penalty).penalties)
            candidates.append(candidate_of(groups, False, **others | {GIVEN: FREE}))
    return list(dict.fromkeys(candidates))
