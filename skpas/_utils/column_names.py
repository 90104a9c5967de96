"""Column names that result tables share."""

ESTIMATE_COLUMNS = ("estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high")
"""The columns of every table of estimates, in order."""
