# Writes slope_errors.json, for the data of mixed_models.json. From the repository's root:
#
#     Rscript tests/reference/slope_errors.R
#
# The estimates and the model's covariance are from glmmTMB. Participants' scores and informations are numerical
# derivatives of Laplace's approximation to their likelihoods, with the covariance of the random effects held fixed.

suppressMessages({library(glmmTMB); library(numDeriv)})

d <- as.data.frame(jsonlite::fromJSON("tests/reference/mixed_models.json")$data)
d$y <- as.integer(d$score > 0)
fit <- glmmTMB(y ~ time + volume + (1 + volume | id), d, binomial)
X <- model.matrix(~ time + volume, d)
Z <- model.matrix(~ volume, d) %*% t(chol(VarCorr(fit)$cond$id))

compute_log_likelihood <- function(beta, rows) {
  u <- c(0, 0)
  for (iteration in 1:40) {
    risk <- c(plogis(X[rows, ] %*% beta + Z[rows, ] %*% u))
    precision <- diag(2) + crossprod(Z[rows, ] * sqrt(risk * (1 - risk)))
    u <- u + solve(precision, crossprod(Z[rows, ], d$y[rows] - risk) - u)
  }
  sum(dbinom(d$y[rows], 1, risk, log = TRUE)) - sum(u^2) / 2 - log(det(precision)) / 2
}

beta <- fixef(fit)$cond
derivatives <- lapply(split(seq_len(nrow(d)), d$id), function(rows) list(
  score = grad(compute_log_likelihood, beta, rows = rows),
  information = -hessian(compute_log_likelihood, beta, rows = rows)
))
conditional <- solve(Reduce(`+`, lapply(derivatives, `[[`, "information")))
R <- t(chol(conditional))
influence <- sapply(derivatives, function(g) {
  e <- eigen(diag(nrow(R)) - t(R) %*% g$information %*% R, symmetric = TRUE)
  R %*% e$vectors %*% (t(e$vectors) %*% t(R) %*% g$score / sqrt(e$values))
})
robust <- tcrossprod(influence) + vcov(fit)$cond - conditional
result <- list(estimate = unname(beta[-1]), std_error = unname(sqrt(diag(robust))[-1]))
jsonlite::write_json(result, "tests/reference/slope_errors.json", digits = 8)
