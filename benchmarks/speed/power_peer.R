# The simulation that skpas.power runs, with clmm as the analysis.
estimate_design_power <- function(design, control_probabilities, odds_ratio, participant_count, swallow_count, sd, trial_count) {
  effects <- qnorm(ppoints(200), sd = sd)
  solve_threshold <- function(probability) {
    uniroot(function(threshold) mean(plogis(threshold - effects)) - probability, c(-20, 20))$root
  }
  thresholds <- sapply(head(cumsum(control_probabilities), -1), solve_threshold)
  visits <- if (design == "parallel") 0 else 0:1
  trial <- expand.grid(swallow = seq_len(swallow_count), visit = visits, id = factor(seq_len(participant_count)))
  trial$arm <- as.integer(trial$id) %% 2
  trial$treated <- with(trial, switch(design, parallel = arm, "pre-post" = arm * visit, crossover = (arm + visit) %% 2))
  formula <- switch(design,
    parallel = y ~ treated + (1 | id),
    "pre-post" = y ~ arm + visit + treated + (1 | id),
    crossover = y ~ visit + treated + (1 | id)
  )
  mean(replicate(trial_count, {
    latent <- log(odds_ratio) * trial$treated + rnorm(participant_count, sd = sd)[trial$id] + rlogis(nrow(trial))
    trial$y <- factor(findInterval(latent, thresholds))
    p_value <- try(coef(summary(clmm(formula, data = trial)))["treated", 4], silent = TRUE)
    isTRUE(is.numeric(p_value) && p_value < 0.05)
  }))
}
