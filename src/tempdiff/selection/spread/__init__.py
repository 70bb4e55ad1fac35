"""The scatter of single returns about V, from which their quantiles come."""
