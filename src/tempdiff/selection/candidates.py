"""The candidates: which groups of features it may use, and how freely."""

from collections.abc import Collection
from dataclasses import dataclass

from .dictionary import DEGREES, LOCAL

FREE = 1e-9
PENALTIES = (1e-7, 1e-5, 1e-3, 3e-2, 0.5)


@dataclass(frozen=True)
class Candidate:
    """A penalty for each group in use, relative to what the data say about its features."""

    penalties: tuple[tuple[str, float], ...] = ()
    follows_reward: bool = False  # one more free feature: the reward, as a function of the state
    pruned: bool = False  # coefficients that could be noise are shrunk, each on its own

    def __str__(self) -> str:
        names = [name for name, _ in self.penalties]
        degrees = [name for name in names if name in DEGREES]
        parts = degrees[-1:] + [_LABELS.get(name, name) for name in names if name not in DEGREES]
        if sum(name in LOCAL for name in names) > 1:
            parts = ["all features"]
        return " + ".join(parts + ["the reward's shape"] * self.follows_reward) or "constant"


_LABELS = {
    "additive": "kernels on each column",
    "narrow": "narrow kernels",
    "wide": "wide kernels",
    "index": "kernels along two directions",
    "table": "a value for each state",
    "by category": "a curve for each category",
}


def candidate_of(
    groups: Collection[str], follows: bool, pruned: bool = False, **penalties: float
) -> Candidate:
    penalties.setdefault("categories", FREE)
    used = tuple((name, penalty) for name, penalty in penalties.items() if name in groups)
    return Candidate(used, follows, pruned)


def everything(groups: Collection[str], penalty: float) -> Candidate:
    """Every feature, with those that are few left free."""
    penalties = dict.fromkeys(groups, penalty) | dict.fromkeys(DEGREES[:2], penalty / 1000)
    return candidate_of(groups, True, False, **penalties | {"categories": penalty / 1000})


def all_candidates(groups: Collection[str]) -> list[Candidate]:
    quadratic = dict.fromkeys(DEGREES[:2], FREE)
    candidates = [Candidate(), Candidate(follows_reward=True)]
    for degree in range(1, len(DEGREES) + 1):
        free = dict.fromkeys(DEGREES[:degree], FREE)
        candidates += [
            candidate_of(groups, False, False, **free),
            candidate_of(groups, True, True, **free),
        ]
        if degree <= 2:
            candidates += [
                candidate_of(groups, True, False, **free),
                candidate_of(groups, False, True, **free),
            ]
    for penalty in (0.03, 0.3, 3.0):
        mild = min(penalty, 0.3)
        candidates += [
            candidate_of(groups, True, linear=penalty, categories=penalty),
            candidate_of(groups, True, linear=mild, quadratic=penalty, categories=mild / 10),
        ]
    for penalty in PENALTIES:
        candidates.append(everything(groups, penalty))
        for name in LOCAL:
            if name in groups:
                local = {name: penalty}
                candidates.append(
                    candidate_of(groups, True, False, linear=min(penalty, 0.1), **local)
                )
                if penalty > 1e-4:
                    candidates.append(candidate_of(groups, True, False, **quadratic, **local))
    return list(dict.fromkeys(candidates))
