"""The model and the missing-value helper that the data frame and formula tests share."""

from skpas import OrdinalPAS

FORMULA = "pas ~ group + consistency + age"


def make_depth_model(formula=FORMULA, **options):
    return OrdinalPAS(formula, scheme="depth", **options)


def set_missing(frame, name, rows):
    return frame.assign(**{name: frame[name].mask(frame.index.isin(rows))})
