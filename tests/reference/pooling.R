# Writes pooling.json: simulated swallows, their imputations by mice, and the pooled results. Run from this directory.
suppressMessages({library(mice); library(ordinal); library(sandwich)})
set.seed(15)
id <- rep(1:30, each = 3)
d <- data.frame(id, x = round(rnorm(90), 2), bolus = factor(sample(c("a", "b", "c"), 90, TRUE)))
d$pas <- c(1, 3, 8)[findInterval(0.8 * d$x + (d$bolus == "b") + rnorm(30)[id] + rlogis(90), c(0, 1.5)) + 1]
d$x[sample(90, 25)] <- NA
d$bolus[sample(90, 15)] <- NA
copies <- complete(mice(d, m = 5, printFlag = FALSE), "all")

tabulate <- function(fits, df) {
  # mice 3.17 takes each fit's df.residual in preference to dfcom.
  pooled <- pool(lapply(fits$analyses, function(fit) { fit$df.residual <- df; fit }), dfcom = df)
  rows <- summary(pooled, conf.int = TRUE)
  list(estimate = rows$estimate, std_error = rows$std.error, df = rows$df, p_value = rows$p.value,
       missing_information = pooled$pooled$fmi)
}
fit_all <- function(fit, formula, ...) as.mira(lapply(copies, function(copy) fit(formula, data = copy, ...)))
fit_binary <- function(formula, data) glm(formula, binomial, data, control = list(epsilon = 1e-14))
binary <- fit_all(fit_binary, pas > 1 ~ x + bolus)
null <- fit_all(fit_binary, pas > 1 ~ x)
ordinal <- fit_all(clm, ordered(pas) ~ x + bolus, control = list(gradTol = 1e-10))

# With small_sample=False, clustered errors are HC0 times G / (G - 1), and the complete-data df are infinite.
estimates <- sapply(binary$analyses, coef)
variances <- sapply(binary$analyses, function(fit) diag(vcovCL(fit, id, type = "HC0")))
clustered <- lapply(1:4, function(j) pool.scalar(estimates[j, ], variances[j, ]))

result <- list(
  copies = unname(lapply(copies, as.list)),
  binary = tabulate(binary, Inf),
  binary_29_df = tabulate(binary, 29),
  ordinal = tabulate(ordinal, Inf),
  clustered = list(std_error = sapply(clustered, function(p) sqrt(p$t)), df = sapply(clustered, `[[`, "df")),
  d1 = mitml::testModels(binary$analyses, null$analyses, method = "D1")$test[1:4],  # mice::D1 needs a finite dfcom.
  d1_29_df = D1(binary, null, dfcom = 29)$result[1:4]
)
jsonlite::write_json(result, "pooling.json", digits = NA)
