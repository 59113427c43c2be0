"""Neural collapse, forecasts and advice, from public data."""
