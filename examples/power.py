"""Plan a two-arm trial, and estimate the power lost by dichotomising the scale or keeping only the worst score."""

import skpas

baseline = {1: 40, 2: 17, 3: 14, 4: 4, 5: 8, 6: 3, 7: 6, 8: 8}  # Hypothetical percentages of control-arm swallows.

# 100 trials keep this quick. For a protocol, use 2,000 or more, with n_jobs=-1.
table = skpas.power(
    baseline,
    odds_ratio=0.4,
    participants=[40, 80],
    swallows=6,
    sd=1.0,
    schemes=["full", "aspiration"],
    trials=100,
    random_state=0,
)
print(table)
