# Conditional modes of random effects from lme4, for the simulated data of mixed_models.R.
# Run from this directory: Rscript conditional_modes.R
suppressMessages({
  library(lme4)
  library(jsonlite)
})

data <- as.data.frame(fromJSON("mixed_models.json")$data)
cases <- c(
  "(1 + time | id)", "(volume || id)", "(1 | id) + (1 | rater)", "offset(exposure) + (1 + time | id) + (1 | rater)"
)
modes <- lapply(setNames(cases, cases), function(terms) {
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)
  model <- glmer(as.formula(paste("score > 0 ~ time + volume +", terms)), data, binomial, control = control)
  effects <- subset(as.data.frame(ranef(model)), grpvar == "id")
  effects <- effects[order(as.character(effects$grp)), ]
  list(mode = effects$condval, sd = effects$condsd)
})
write_json(modes, "conditional_modes.json", digits = 6)
