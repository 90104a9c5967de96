# R implementations of the workloads for which no benchmarked package has a function.

# The probability of each category, in columns.
predict_probabilities <- function(fit, d) {
  if (inherits(fit, "clm")) return(predict(fit, d[all.vars(formula(fit))[-1]])$fit)
  risk <- predict(fit, d, type = "response")
  cbind(1 - risk, risk)
}

# Average predictions, then their standard errors by the delta method with forward differences, as marginaleffects does.
compute_margins <- function(fit, d, by) {
  counterfactual_frames <- lapply(levels(d[[by]]), function(level) {
    d[[by]][] <- level
    d
  })
  average_predictions <- function(coefficients) {
    fit$coefficients <- coefficients
    unlist(lapply(counterfactual_frames, function(rows) colMeans(predict_probabilities(fit, rows))))
  }
  estimate <- average_predictions(coef(fit))
  steps <- diag(1e-6, length(coef(fit)))
  jacobian <- apply(steps, 2, function(step) (average_predictions(coef(fit) + step) - estimate) / 1e-6)
  c(estimate, sqrt(rowSums(jacobian %*% vcov(fit) * jacobian)))
}

# Deviance and Pearson's chi-squared over covariate patterns, then their p-values.
compute_pattern_tests <- function(fit, d) {
  names <- all.vars(formula(fit))
  pattern <- interaction(d[names[-1]], drop = TRUE)
  observed <- table(pattern, d[[names[1]]])
  expected <- predict_probabilities(fit, d[match(levels(pattern), pattern), ]) * rowSums(observed)
  statistics <- c(2 * sum(observed * log(observed / expected), na.rm = TRUE), sum((observed - expected)^2 / expected))
  c(statistics, pchisq(statistics, length(observed) - nrow(observed) - length(coef(fit)), lower.tail = FALSE))
}

# Percentages within rows, and their Wilson intervals.
compute_wilson_intervals <- function(counts, z = qnorm(0.975)) {
  n <- rowSums(counts)
  center <- (counts + z^2 / 2) / (n + z^2)
  half_width <- z * sqrt(counts * (n - counts) / n + z^2 / 4) / (n + z^2)
  list(percent = 100 * counts / n, low = 100 * (center - half_width), high = 100 * (center + half_width))
}

# Fisher's interval for Spearman's rho, with the variance from its influence function, which is valid under ties.
compute_spearman_interval <- function(x, y, rho) {
  n <- length(x)
  ranks <- lapply(list(x, y), function(values) rank(values) - (n + 1) / 2)
  norms <- vapply(ranks, function(values) sqrt(sum(values^2)), 0)
  u <- ranks[[1]] / norms[1]
  v <- ranks[[2]] / norms[2]
  # The weights of the higher ranks, plus half of those of the tied ones, up to a constant.
  sum_higher <- function(rank, weights) {
    ascending <- order(rank)
    sums <- c(0, cumsum(weights[ascending]))
    sorted <- rank[ascending]
    weights[ascending] <- sums[findInterval(sorted, sorted) + 1] + sums[findInterval(sorted, sorted, left.open = TRUE) + 1]
    -weights / 2
  }
  influence <- u * v - rho * (u^2 + v^2) / 2 + sum_higher(u, v - rho * u) / norms[1] + sum_higher(v, u - rho * v) / norms[2]
  variance <- max(n * var(influence) / (1 - rho^2)^2, 1 / (n - 1))
  tanh(atanh(rho) + qt(c(0.025, 0.975), n - 2) * sqrt(variance))
}

# The empty cells of each factor's table, and the finest grouping of adjacent categories that has none.
find_zero_cells <- function(factors, category) {
  is_filled <- do.call(rbind, lapply(factors, table, category)) > 0
  groups <- integer(ncol(is_filled))
  start <- 1
  for (k in seq_along(groups)) {
    if (all(rowSums(is_filled[, start:k, drop = FALSE]) > 0)) {
      groups[start:k] <- max(groups) + 1
      start <- k + 1
    }
  }
  groups[groups == 0] <- max(groups)
  list(cells = which(!is_filled, arr.ind = TRUE), groups = groups)
}

# One visit's scores, in the order of the participants.
get_visit_scores <- function(d, visit) {
  rows <- d$visit == visit
  d$pas[rows][order(d$id[rows])]
}
