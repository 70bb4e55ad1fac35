"""The automatic fit of curves over the time ahead: forecasts, and survival."""
