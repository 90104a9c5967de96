# Writes validation.json: optimism-corrected metrics from rms::validate, on simulated independent rows.
# Run from this directory: Rscript validation.R
suppressMessages(library(rms))
set.seed(1)
row_count <- 200
d <- data.frame(matrix(round(rnorm(row_count * 6), 2), row_count, dimnames = list(NULL, paste0("x", 1:6))))
d$pas <- ifelse(runif(row_count) < plogis(-1.2 + 0.8 * d$x1 - 0.5 * d$x2), 8, 1)
fit <- lrm(I(pas >= 6) ~ x1 + x2 + x3 + x4 + x5 + x6, d, x = TRUE, y = TRUE)
indexes <- validate(fit, B = 10000)
select_metrics <- function(column) {
  list(AUC = (indexes["Dxy", column] + 1) / 2, Brier = indexes["B", column], `calibration slope` = indexes["Slope", column])
}
result <- list(
  rms_version = as.character(packageVersion("rms")), data = d,
  apparent = select_metrics("index.orig"), corrected = select_metrics("index.corrected")
)
writeLines(jsonlite::toJSON(result, dataframe = "columns", auto_unbox = TRUE, digits = NA), "validation.json")
