# Writes robust_inference.json, for the dataset "repeated" of models.json. From the repository's root:
#
#     Rscript tests/reference/robust_inference.R
#
# Estimates and likelihood ratios are from lme4, ordinal and logistf. Participants' scores and informations are
# numerical derivatives of their likelihoods, integrated by the trapezoidal rule.

suppressMessages({library(lme4); library(ordinal); library(logistf); library(numDeriv)})

d <- as.data.frame(jsonlite::fromJSON("tests/reference/models.json")$data$repeated)
d$category <- factor(c("A", "A", "B", "A", "B", "B", "C", "D")[d$pas], ordered = TRUE)
d$unsafe <- as.integer(d$pas >= 3)
participant_count <- length(unique(d$id))
X <- model.matrix(~ group * time + volume, d)
nodes <- seq(-7, 7, 0.1)

# `compute_probabilities(parameters, rows, shift)` is the probability of each observed outcome. The SD is last.
compute_cr2 <- function(parameters, compute_probabilities) {
  derivatives <- lapply(split(seq_len(nrow(d)), d$id), function(rows) {
    compute_log_likelihood <- function(p) {
      conditional <- sapply(nodes, function(z) prod(compute_probabilities(p, rows, z * p[length(p)])))
      log(0.1 * sum(dnorm(nodes) * conditional))
    }
    list(score = grad(compute_log_likelihood, parameters), information = -hessian(compute_log_likelihood, parameters))
  })
  model <- solve(Reduce(`+`, lapply(derivatives, `[[`, "information")))
  R <- t(chol(model))
  influence <- sapply(derivatives, function(g) {
    e <- eigen(diag(nrow(R)) - t(R) %*% g$information %*% R, symmetric = TRUE)
    R %*% e$vectors %*% (t(e$vectors) %*% t(R) %*% g$score / sqrt(e$values))
  })
  list(model = model, robust = tcrossprod(influence))
}

summarize_mixed_model <- function(parameters, compute_probabilities, likelihood_ratio) {
  covariances <- compute_cr2(parameters, compute_probabilities)
  within <- match(c("timelater", "volume", "grouptreated:timelater"), names(parameters))
  list(
    estimate = unname(parameters[within]), std_error = sqrt(diag(covariances$robust))[within],
    model_std_error = sqrt(diag(covariances$model))[within], interaction_likelihood_ratio = likelihood_ratio
  )
}

control <- glmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), tolPwrss = 1e-12)
binary <- glmer(unsafe ~ group * time + volume + (1 | id), d, binomial, nAGQ = 21, control = control)
ordinal <- clmm(category ~ group * time + volume + (1 | id), data = d, nAGQ = 21)
compute_likelihood_ratio <- function(fit) 2 * c(logLik(fit) - logLik(update(fit, . ~ . - group:time)))

# No swallow of the smallest volume is unsafe, so `small` is separated.
separated <- transform(d, small = as.integer(volume == 0.5), unsafe = unsafe * (volume != 0.5))
strict <- logistf.control(maxit = 200, lconv = 1e-10, gconv = 1e-10, xconv = 1e-10)
firth <- logistf(unsafe ~ group + small, separated, control = strict)
null <- logistftest(firth, ~ small - 1, control = strict)
Z <- model.matrix(~ group + small, separated)
restriction <- logistf.mod.control(terms.fit = 1:2)
null_fit <- logistf(unsafe ~ group + small, separated, pl = FALSE, control = strict, modcontrol = restriction)
risk <- c(plogis(Z %*% coef(null_fit)))
residualized <- residuals(lm(small ~ group, separated, weights = risk * (1 - risk)))
scores <- rowsum(residualized * (separated$unsafe - risk), separated$id)
design_effect <- max(1, sum(scores^2) / sum(residualized^2 * risk * (1 - risk)))
cutoff <- design_effect * qf(0.95, 1, participant_count - 1)
profile <- logistf(unsafe ~ group + small, separated, alpha = pchisq(cutoff, 1, lower.tail = FALSE), control = strict)

result <- list(
  glmer = summarize_mixed_model(
    c(fixef(binary), getME(binary, "theta")),
    function(p, rows, shift) dbinom(d$unsafe[rows], 1, plogis(X[rows, , drop = FALSE] %*% p[1:5] + shift)),
    compute_likelihood_ratio(binary)
  ),
  clmm = summarize_mixed_model(
    c(coef(ordinal), ordinal$ST$id),
    function(p, rows, shift) {
      thresholds <- c(-Inf, p[1:3], Inf)
      y <- as.integer(d$category[rows])
      eta <- X[rows, -1, drop = FALSE] %*% p[4:7] + shift
      plogis(thresholds[y + 1] - eta) - plogis(thresholds[y] - eta)
    },
    compute_likelihood_ratio(ordinal)
  ),
  logistf = list(
    design_effect = design_effect, estimate = coef(firth)[["small"]],
    conf_low = profile$ci.lower[["small"]], conf_high = profile$ci.upper[["small"]],
    p_value = pf(2 * abs(diff(unname(null$loglik))) / design_effect, 1, participant_count - 1, lower.tail = FALSE)
  )
)
writeLines(jsonlite::toJSON(result, auto_unbox = TRUE, digits = I(10), pretty = TRUE), "tests/reference/robust_inference.json")
