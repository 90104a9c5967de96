"""The hypothetical trial of Steele & Grace-Martin (2017), and the zero cell that its authors warn of."""

import warnings

from skpas import MultinomialPAS, OrdinalPAS, ZeroCellChecker, frequency_table
from skpas.datasets import load_steele_2017
from skpas.exceptions import SeparationError, SeparationWarning

FORMULA = "category ~ group * consistency"
swallows = load_steele_2017()

print("TABLE 6. A is PAS 1, 2 and 4; B is 3, 5 and 6; C is 7; D is 8.\n")
print(frequency_table(swallows, "category", by=["group", "consistency"]))

print("\nTABLE 8\n")
print(OrdinalPAS(FORMULA).fit(swallows).summary())

print("\nA ZERO CELL. Suppose that the one silent aspiration of mildly thick liquid after treatment had been a C.\n")
is_treated_mildly_thick = (swallows["group"] == "experimental") & (swallows["consistency"] == "mildly thick")
swallows.loc[is_treated_mildly_thick & (swallows["category"] == "D"), "category"] = "C"
print(ZeroCellChecker(FORMULA, action="ignore").fit(swallows).summary())

print("\nSEPARATION. The multinomial model then has no maximum-likelihood estimate.\n")
try:
    MultinomialPAS(FORMULA, firth=False).fit(swallows)
except SeparationError as error:
    print(error)

print("\nPENALIZED FIT. By default, skpas warns and uses Firth's penalty.\n")
with warnings.catch_warnings(action="ignore", category=SeparationWarning):  # the table's notes repeat the warning
    print(MultinomialPAS(FORMULA).fit(swallows).contrasts("group", by="consistency"))
