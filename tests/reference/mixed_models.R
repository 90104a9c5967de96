# Reference fits of mixed models by Laplace's approximation, on simulated data.
# Run from this directory: Rscript mixed_models.R
suppressMessages({
  library(ordinal)
  library(glmmTMB)
  library(jsonlite)
})

set.seed(13)
data <- expand.grid(rater = paste0("r", 1:6), time = c("a", "b"), id = sprintf("p%02d", 1:28))
n_rows <- nrow(data)
data$site <- factor(paste0("s", (as.integer(data$id) - 1) %/% 4))
data$volume <- sample(1:5, n_rows, replace = TRUE)
data$bolus <- factor(sample(c("a", "b", "c"), n_rows, replace = TRUE))
data$exposure <- round(rnorm(n_rows, 0.5, 0.6), 1)
data$in_subset <- runif(n_rows) < runif(28, 0.35, 1)[data$id]
draw_effects <- function(grouping, sd) rnorm(nlevels(grouping), 0, sd)[grouping]
latent <- with(data, {
  -0.7 * (time == "b") + 0.3 * (volume - 3) + exposure +
    draw_effects(id, 1.2) + draw_effects(id, 1.6) * (time == "b") + draw_effects(id, 0.6) * (volume - 3) +
    draw_effects(id, 1.6) * (bolus == "b") + draw_effects(id, 1.6) * (bolus == "c") +
    draw_effects(rater, 0.9) + draw_effects(site, 1.3) + rlogis(n_rows)
})
data$score <- findInterval(latent, quantile(latent, c(0.45, 0.65, 0.85)))
# glmmTMB does not converge at a singular covariance, so this response has three orthogonal effects.
effects <- 2 * scale(prcomp(matrix(rnorm(3 * 28), 28))$x)
latent <- effects[cbind(data$id, data$bolus)] + rlogis(n_rows)
data$bolus_score <- findInterval(latent, quantile(latent, c(0.45, 0.65, 0.85)))

# `r_terms` spells the terms for R, where clmm has no double bar.
cases <- list(
  intercept = list(terms = "(1 | id)"),
  factor_slope = list(terms = "(1 + time | id)"),
  numeric_slope = list(terms = "(1 + volume | id)"),
  slope_only = list(terms = "(0 + volume | id)"),
  uncorrelated = list(terms = "(volume || id)", r_terms = "(1 | id) + (0 + volume | id)"),
  crossed = list(terms = "(1 | id) + (1 | rater)"),
  nested = list(terms = "(1 | site/id)", r_terms = "(1 | site) + (1 | id)"),
  offset = list(terms = "offset(exposure) + (1 | id) + (1 | rater)"),
  unbalanced = list(terms = "(1 + time | id) + (1 | rater)", subset = TRUE),
  three_level_slope = list(terms = "(1 + bolus | id)", response = "bolus_score")
)

# One entry for each grouping and effect (an SD), or pair of effects (a correlation).
list_components <- function(covariances) {
  components <- list()
  for (index in seq_along(covariances)) {
    covariance <- covariances[[index]]
    grouping <- sub("[.][0-9]+$", "", names(covariances)[index])
    effects <- rownames(covariance)
    for (i in seq_along(effects)) {
      components[[paste(grouping, effects[i])]] <- sqrt(covariance[i, i])
      for (j in seq_len(i - 1)) {
        components[[paste(grouping, effects[j], effects[i])]] <- cov2cor(covariance)[i, j]
      }
    }
  }
  components
}

fit_case <- function(case) {
  rows <- if (isTRUE(case$subset)) data[data$in_subset, ] else data
  response <- if (is.null(case$response)) "score" else case$response
  rows$binary <- as.integer(rows[[response]] > 0)
  rows$ordinal <- factor(rows[[response]], ordered = TRUE)
  terms <- paste("time + volume +", if (is.null(case$r_terms)) case$terms else case$r_terms)
  binary <- glmmTMB(as.formula(paste("binary ~", terms)), rows, family = binomial)
  ordinal <- clmm(as.formula(paste("ordinal ~", terms)), data = rows)
  stopifnot(binary$sdr$pdHess)
  n_fixed <- length(coef(ordinal))
  list(
    terms = case$terms,
    response = response,
    subset = isTRUE(case$subset),
    binary = list(
      coefficients = unname(fixef(binary)$cond),
      standard_errors = unname(sqrt(diag(vcov(binary)$cond))),
      components = list_components(VarCorr(binary)$cond),
      log_likelihood = as.numeric(logLik(binary))
    ),
    ordinal = list(
      coefficients = unname(coef(ordinal)),
      standard_errors = unname(sqrt(diag(vcov(ordinal))))[1:n_fixed],
      components = list_components(ordinal::VarCorr(ordinal)),
      log_likelihood = as.numeric(logLik(ordinal))
    )
  )
}

versions <- sapply(c("ordinal", "glmmTMB"), function(name) as.character(packageVersion(name)), simplify = FALSE)
result <- list(versions = versions, data = as.list(data), cases = lapply(cases, fit_case))
write_json(result, "mixed_models.json", auto_unbox = TRUE, digits = 8)
