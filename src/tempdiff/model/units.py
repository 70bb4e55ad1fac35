"""What a log pays, which decides the unit of V."""

import numpy as np

from ..logs.columns import Columns
from ..steps import Survey


def paid_as(survey: Survey, columns: Columns) -> str:
    """One of "rate", "payoff" and "both", or "chance" for a payoff from 0 to 1 as a run ends."""
    (rates, earlier), (_, final) = survey.earnings
    has_rate, pays_earlier, pays_last = (
        low < 0 or high > 0 for low, high in (rates, earlier, final)
    )
    # A checkpoint of format 1 kept no extremes, and a log may have paid nothing so far.
    if np.isinf(rates).any() or not (has_rate or pays_earlier or pays_last):
        lump = "chance" if survey.endings and not np.isinf(rates).any() else "payoff"
        return lump if columns.reward == "payoff" else "rate"
    if has_rate:
        return "both" if pays_earlier or pays_last else "rate"
    return "chance" if not pays_earlier and final[0] in (0, 1) and final[1] == 1 else "payoff"
