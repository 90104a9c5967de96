"""The sections that the docstrings of the estimators share, by placeholder name."""

SHARED_DOCSTRINGS = {
    "formula": """formula : str, optional
        Such as ``"pas ~ group * consistency + (1 | id)"``. Without a left side the response is `y`; None uses every
        column. A formula is Python code, so never take one from a source that you do not trust.""",
    "scheme": """scheme : str, Scheme, list of lists or dict, optional
        How scores are grouped into categories. By default each distinct value of the response is one.""",
    "options": """cluster : str, list of str or False, optional
        The column, or the combination of columns, that identifies participants, for cluster-robust errors. By default
        a model without a random term uses an unused column that identifies participants and has repeats. False means
        that rows are independent. No estimate or prediction depends on the default.
    firth : "auto" or bool
        "auto" uses Firth's penalty only where no maximum-likelihood estimate exists. False raises an error there.
    alpha : float
        The strength of a penalty on the slopes, for prediction, as scikit-learn's 1/C. Such a fit has no tests.
    l1_ratio : float
        From 0 (ridge) to 1 (lasso): the penalty is alpha·(l1_ratio·‖β‖₁ + ½(1 - l1_ratio)‖β‖²). It has no effect if
        `alpha` is 0. Above 0 it gives exact zeros, and cannot be combined with a random term.
    small_sample : bool
        Whether tests under ``(1 | id)`` or `cluster` allow for the number of participants.
    max_iter : int
    tol : float
        The convergence tolerance of the estimate, in logits.""",
    "integration": """integration : "auto" or "laplace"
        "auto" is adaptive quadrature for a single random intercept, and Laplace's approximation for other terms.""",
    "attributes": """classes_ : ndarray
        The labels of `predict` and `predict_proba`: those of `y` if it was given, and otherwise the categories.
        They are sorted, as scikit-learn assumes.
    categories_ : list
        The categories modelled, least severe first.
    coef_names_ : list of str
        The names of the columns of `coef_`, which holds NaN for an aliased one. If each column of X has exactly one
        coefficient, the order is that of `feature_names_in_`; otherwise it is the formula's.
    sd_ : float
        The SD of the random intercept, if that is the only random term.
    random_covariances_ : dict of str to DataFrame
        The covariance matrix of the effects of each random term.
    log_likelihood_, aic_, bic_ : float
        From the unpenalised likelihood.
    firth_ : bool
        Whether Firth's penalty was used.
    n_iter_ : int""",
}
