"""The groups of workloads in the short table of results."""

import re

GROUP_PATTERNS = {
    "binary fit": r"binary fit, ",
    "multinomial fit": r"multinomial fit, ",
    "ordinal fit": r"ordinal fit, |adjacent-logit|partial proportional|sequential fit",
    "ordinal mixed model": r"ordinal (random|Laplace|crossed)",
    "binary mixed model": r"binary (random|Laplace|crossed|intercept)",
    "separated binary fit": r"binary separated",
    "separated multinomial fit": r"multinomial separated",
    "elastic net": r".*elastic net",
    "fit with its summary or clustered errors": r"\w+ fit (and summary|with cluster)",
    "other tables of a model": r"\w+ (anova|compare_models|contrasts|margins|goodness_of_fit|check_proportional_odds)",
    "prediction": r".*(predict|residuals)",
    "search over schemes": r".* search",
    "validation": r"validate|compare_classifiers|ParticipantKFold",
    "power": r"power",
    "multiple imputation": r"(?i).*imput",
    "rank tests": r"mann_|kruskal|wilcoxon|friedman|spearman",
    "other descriptives": r"frequency_|\w+_participants|compute_reliability|aggregate|agreement",
    "recoding, zero cells and reshaping": r"PASRecoder|ZeroCellChecker|reshape",
    "start-up and the command line": r"import |skpas ",
    "saving, simulation and random effects": r"",
}


def find_group(workload_name):
    """Return the first group whose pattern matches the start of the name."""
    return next(group for group, pattern in GROUP_PATTERNS.items() if re.match(pattern, workload_name))
