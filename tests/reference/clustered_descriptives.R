# Writes clustered_descriptives.json. Run it from this directory: Rscript clustered_descriptives.R
suppressMessages(library(survey))
set.seed(31)
sizes <- sample(2:7, 60, TRUE)
d <- data.frame(id = rep(seq_along(sizes), sizes))
d$arm <- d$id %% 2
d$site <- d$id %% 3
d$age <- sample(50:90, 60, TRUE)[d$id]
d$visit <- sample(0:1, nrow(d), TRUE)
d$bolus <- sample(0:2, nrow(d), TRUE)
latent <- 1.5 * rnorm(60)[d$id] + 0.6 * d$arm + 0.4 * d$visit + rlogis(nrow(d))
d$pas <- findInterval(latent, 1.3 * qlogis(cumsum(c(.42, .18, .15, .02, .08, .02, .05)))) + 1

# The score statistic, from the estimated total of the rows' scores and its cluster-robust covariance.
compute_score_test <- function(test, by, x) {
  scores <- scale(as.matrix(x), scale = FALSE) * (rank(d$pas) - mean(rank(d$pas)))
  total <- svytotal(scores, svydesign(~id, weights = ~1, data = d))
  uncentered <- vcov(total) * 59 / 60 + tcrossprod(coef(total)) / 60
  statistic <- drop(coef(total) %*% solve(uncentered, coef(total)))
  list(test = test, by = by, p_value = pchisq(statistic, ncol(scores), lower.tail = FALSE))
}
encode_indicators <- function(x) model.matrix(~ factor(x))[, -1]
design <- svydesign(~id, weights = ~1, data = d)
tests <- c(
  lapply(c("arm", "visit"), function(by) compute_score_test("mann_whitney", by, d[[by]])),
  lapply(c("site", "bolus"), function(by) compute_score_test("kruskal_wallis", by, encode_indicators(d[[by]]))),
  lapply(c("age", "bolus"), function(by) compute_score_test("spearman", by, rank(d[[by]])))
)
rank_tests <- lapply(c(arm = "arm", visit = "visit"), function(by) {
  svyranktest(reformulate(by, "pas"), design)$p.value[[1]]
})
intervals <- lapply(0:1, function(arm) {
  arm_design <- svydesign(~id, weights = ~1, data = d[d$arm == arm, ])
  c(confint(svyciprop(~ I(pas >= 3), arm_design, method = "beta")))
})
result <- list(data = as.list(d), tests = tests, svyranktest = rank_tests, unsafe_intervals = intervals)
jsonlite::write_json(result, "clustered_descriptives.json", digits = NA, auto_unbox = TRUE)
