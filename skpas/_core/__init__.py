"""The numerical core: NumPy and SciPy on arrays.

Array shapes in this package use these sizes:

========================  ==================================================================
``n_rows``                observations; the last axis of a design matrix
``n_columns``             columns of the design; the first axis of a design matrix
``n_categories``          response categories, K
``n_logits``              linear predictors of each observation, K - 1
``n_active``              linear predictors on which one observation's likelihood depends
``n_fixed``               fixed-effect parameters
``n_parameters``          fixed-effect and covariance parameters
``n_groups``              levels of a grouping factor
``n_dimensions``          random effects of each group
``n_points``              points of a quadrature rule, ``n_nodes ** n_dimensions``
========================  ==================================================================

`eta` holds linear predictors. Objectives are maximized, and *information* is the negative Hessian of an objective.
"""
