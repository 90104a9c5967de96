# Writes models.json: simulated swallows, and the results of R's packages. From the repository's root:
#
#     Rscript tests/reference/models.R
#
# Signs and names are converted to skpas's conventions. "Weighted" fits are fits to the rows repeated `count` times.

suppressMessages({
  library(splines); library(ordinal); library(VGAM); library(lme4); library(brglm2); library(logistf)
  library(emmeans); library(sandwich); library(numDeriv)
})
set.seed(2017)

# ---- Data ----

discretize_latent <- function(latent) c(1, 2, 4, 3, 5, 6, 7, 8)[findInterval(latent, c(-0.7, -0.3, -0.1, 0.5, 0.8, 1.1, 2)) + 1]
prepare_data <- function(d, weighted = FALSE) {
  if (weighted) d <- d[rep(seq_len(nrow(d)), d$count), ]
  d$category <- factor(c("A", "A", "B", "A", "B", "B", "C", "D")[d$pas], ordered = TRUE)
  d$nominal <- factor(d$category, ordered = FALSE)
  d$unsafe <- as.integer(d$pas >= 3)
  d$aspirated <- as.integer(d$pas >= 6)
  d
}
simulate_swallows <- function(n) {
  d <- data.frame(
    group = factor(sample(c("control", "treated"), n, TRUE, c(0.55, 0.45))),
    consistency = factor(sample(c("nectar", "puree", "thin"), n, TRUE, c(0.3, 0.3, 0.4))),
    age = round(runif(n, 40, 90), 1), count = sample(1:3, n, TRUE)
  )
  d$pas <- with(d, discretize_latent(
    0.4 - 0.5 * (group == "treated") + 0.7 * (consistency == "thin") + 0.03 * (age - 65) +
      0.5 * (group == "treated" & consistency == "puree") + rlogis(n)
  ))
  d
}
swallows <- simulate_swallows(400)
separated <- simulate_swallows(70)
separated$pas[separated$consistency == "puree"] <- 1
new <- data.frame(
  group = factor(c("control", "treated", "treated")), consistency = factor(c("thin", "puree", "nectar")),
  age = c(45, 66.6, 88)
)
outside <- transform(new, age = c(35, 66.6, 95))

id <- rep(1:24, c(1, 1, sample(3:12, 22, TRUE)))
repeated <- data.frame(
  id = factor(sprintf("P%02d", id)), group = factor(c("control", "treated")[id %% 2 + 1]),
  age = round(runif(24, 4, 9), 1)[id], time = factor(sample(c("baseline", "later"), length(id), TRUE)),
  volume = sample(c(0.5, 1, 2), length(id), TRUE), count = sample(1:2, length(id), TRUE)
)
repeated$pas <- with(repeated, discretize_latent(
  0.3 * (age - 6) - 0.6 * (time == "later") + 0.5 * volume + rnorm(24, sd = 1.8)[id] + rlogis(length(id))
))

# ---- Fits, in skpas's parameterization ----

threshold_names <- c("A|B", "B|C", "C|D")
baseline_logits <- c("B vs A", "C vs A", "D vs A")
convert_term_names <- function(x) {
  x <- gsub("(group|consistency|time)([a-z]+)", "\\1[T.\\2]", x)
  sub("(Intercept)", "Intercept", sub("bs\\(age, df = 4\\)(\\d)", "bs(age, df=4)[\\1]", x), fixed = TRUE)
}
build_rows <- function(logit, term, estimate, covariance) data.frame(
  logit = logit, term = convert_term_names(term), estimate = unname(estimate), std_error = unname(sqrt(diag(covariance)))
)
build_formula <- function(response, terms) as.formula(paste(response, "~", terms))

fit_glm <- function(terms, d, response = "unsafe") {
  glm(build_formula(response, terms), binomial, d, control = glm.control(1e-14, 100))
}
build_binary_rows <- function(b, covariance) build_rows("3-8 vs 1-2", names(b), b, as.matrix(covariance))

fit_clm <- function(terms, d, nominal = NULL) {
  arguments <- list(build_formula("category", terms), data = d, control = clm.control(gradTol = 1e-10, relTol = 1e-10))
  if (!is.null(nominal)) arguments$nominal <- build_formula("", nominal)
  do.call(clm, arguments)
}
build_clm_rows <- function(b, covariance) {
  per_logit <- grepl("|", names(b), fixed = TRUE)
  term <- ifelse(per_logit, substring(names(b), 5), names(b))
  term[term %in% c("", "(Intercept)")] <- "Threshold"
  sign <- ifelse(per_logit & term != "Threshold", -1, 1)
  build_rows(ifelse(per_logit, substr(names(b), 1, 3), "all"), term, sign * b, covariance)
}

fit_vglm <- function(terms, d, family, response = "category") {
  vglm(build_formula(response, terms), family, d, epsilon = 1e-10, maxit = 200, criterion = "coefficients")
}
extract_vglm_result <- function(fit, logits, intercept, intercept_sign, slope_sign) {
  b <- coef(fit)
  per_logit <- grepl(":[1-3]$", names(b))
  term <- sub(":[1-3]$", "", names(b))
  logit <- ifelse(per_logit, logits[suppressWarnings(as.integer(sub(".*:", "", names(b))))], "all")
  constant <- term == "(Intercept)"
  list(
    rows = build_rows(logit, ifelse(constant, intercept, term), ifelse(constant, intercept_sign, slope_sign) * b, vcov(fit)),
    log_likelihood = logLik(fit), new = unname(predict(fit, new, type = "response"))
  )
}
extract_clm_result <- function(fit) list(
  rows = build_clm_rows(coef(fit), vcov(fit)), log_likelihood = c(logLik(fit)), new = unname(predict(fit, new)$fit)
)

designs <- c(
  factors = "group + consistency", interactions = "group * consistency + group * age", splines = "group + bs(age, df = 4)"
)
fit_maximum_likelihood <- function(terms, weighted) {
  d <- prepare_data(swallows, weighted)
  binary <- fit_glm(terms, d)
  risk <- unname(predict(binary, new, type = "response"))
  list(
    glm = list(rows = build_binary_rows(coef(binary), vcov(binary)), log_likelihood = c(logLik(binary)), new = cbind(1 - risk, risk)),
    clm = extract_clm_result(fit_clm(terms, d)),
    cumulative = extract_vglm_result(fit_vglm(terms, d, cumulative(parallel = TRUE)), threshold_names, "Threshold", 1, -1),
    multinomial = extract_vglm_result(fit_vglm(terms, d, multinomial(refLevel = 1), "nominal"), baseline_logits, "Intercept", 1, 1),
    acat = extract_vglm_result(fit_vglm(terms, d, acat(parallel = TRUE)), threshold_names, "Threshold", -1, 1),
    acat_free = extract_vglm_result(fit_vglm(terms, d, acat(parallel = FALSE)), threshold_names, "Threshold", -1, 1)
  )
}

fit_partial_proportional_odds <- function(weighted) {
  d <- prepare_data(swallows, weighted)
  terms <- "group + consistency + age"
  list(
    clm = extract_clm_result(fit_clm("group + age", d, nominal = "consistency")),
    cumulative = extract_vglm_result(fit_vglm(terms, d, cumulative(parallel = FALSE ~ consistency)), threshold_names, "Threshold", 1, -1),
    acat = extract_vglm_result(fit_vglm(terms, d, acat(parallel = FALSE ~ consistency)), threshold_names, "Threshold", -1, 1)
  )
}

# ---- Firth ----

fit_firth <- function(weighted) {
  d <- prepare_data(separated, weighted)
  d$age <- (d$age - 65) / 10
  terms <- "group + consistency + age"
  profiled <- logistf(
    build_formula("unsafe", terms), d, control = logistf.control(maxit = 1000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10),
    plcontrol = logistpl.control(maxit = 5000, lconv = 1e-10, xconv = 1e-10)
  )
  binary <- glm(build_formula("unsafe", terms), binomial, d, method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 1000)
  multinomial <- brmultinom(build_formula("nominal", terms), d, type = "AS_mean", epsilon = 1e-11, maxit = 2000)
  adjacent <- bracl(build_formula("category", terms), d, parallel = TRUE, type = "AS_mean", epsilon = 1e-11, maxit = 2000)
  b <- coef(multinomial)
  a <- coef(adjacent)
  list(
    logistf = list(rows = cbind(
      build_binary_rows(coef(profiled), vcov(profiled)),
      conf_low = unname(profiled$ci.lower), conf_high = unname(profiled$ci.upper), p_value = unname(profiled$prob)
    )),
    brglm = list(rows = build_binary_rows(coef(binary), vcov(binary)), log_likelihood = c(logLik(binary))),
    brmultinom = list(rows = build_rows(rep(baseline_logits, each = ncol(b)), colnames(b), c(t(b)), vcov(multinomial))),
    bracl = list(rows = build_rows(
      c(threshold_names, rep("all", length(a) - 3)), c(rep("Threshold", 3), names(a)[-(1:3)]), c(a[1:3], -a[-(1:3)]), vcov(adjacent)
    ))
  )
}

# ---- Tables ----

build_test_table <- function(term, statistic, df) {
  data.frame(term = term, statistic = statistic, df = df, p_value = pchisq(statistic, df, lower.tail = FALSE))
}
compute_likelihood_ratio <- function(term, reduced, full) {
  count_parameters <- function(fit) if (inherits(fit, "merMod")) length(fixef(fit)) else length(coef(fit))
  build_test_table(term, 2 * c(logLik(full) - logLik(reduced)), count_parameters(full) - count_parameters(reduced))
}
compute_type_two_tests <- function(fit) {
  full <- fit("group * consistency + age")
  additive <- fit("group + consistency + age")
  rbind(
    compute_likelihood_ratio("group", fit("consistency + age"), additive), compute_likelihood_ratio("consistency", fit("group + age"), additive),
    compute_likelihood_ratio("age", fit("group * consistency"), full), compute_likelihood_ratio("group:consistency", additive, full)
  )
}
compute_drop1_tests <- function(fit) {
  table <- drop1(fit, test = "Chisq")[-1, ]
  build_test_table(rownames(table), table$LRT, table$Df)
}
summarize_contrasts <- function(grid) {
  table <- as.data.frame(summary(grid, by = NULL, adjust = "none", infer = TRUE))
  result <- with(table, data.frame(
    estimate = estimate, std_error = SE, conf_low = asymp.LCL, conf_high = asymp.UCL, unadjusted = p.value,
    p_value = p.adjust(p.value, "holm")
  ))
  if ("contrast" %in% names(table)) result$contrast <- sub(" - ", " vs ", table$contrast)
  if ("group" %in% names(table)) result$group <- table$group
  result
}
build_contrast_tables <- function(fit, d) suppressMessages(list(
  plain = summarize_contrasts(contrast(emmeans(fit, ~consistency, data = d), "revpairwise")),
  by = summarize_contrasts(contrast(emmeans(fit, ~ consistency | group, data = d), "revpairwise")),
  interaction = summarize_contrasts(contrast(emmeans(fit, ~ consistency * group, data = d), interaction = "revpairwise"))
))

# The delta method for any function of the coefficients.
apply_delta_method <- function(f, fit) {
  J <- jacobian(f, coef(fit))
  list(estimate = unname(f(coef(fit))), std_error = sqrt(diag(J %*% vcov(fit) %*% t(J))))
}
make_margin_function <- function(fit, terms, d, column, value) function(b) {
  d[[column]][] <- value
  X <- model.matrix(build_formula("", terms), d)
  if (inherits(fit, "glm")) return(c(1 - mean(plogis(X %*% b)), mean(plogis(X %*% b))))
  if (inherits(fit, "clm")) return(diff(c(0, colMeans(plogis(outer(-c(X[, -1] %*% b[-(1:3)]), b[1:3], "+"))), 1)))
  odds <- cbind(1, exp(X %*% matrix(b, ncol = 3, byrow = TRUE)))
  colMeans(odds / rowSums(odds))
}
build_margin_tables <- function(fit, terms, d) {
  make_margin <- function(column, value) make_margin_function(fit, terms, d, column, value)
  make_risk <- function(value) function(b) sum(tail(make_margin("group", value)(b), if (inherits(fit, "glm")) 1 else 2))
  list(
    control = apply_delta_method(make_margin("group", "control"), fit), treated = apply_delta_method(make_margin("group", "treated"), fit),
    age_80 = apply_delta_method(make_margin("age", 80), fit), risk = apply_delta_method(function(b) c(make_risk("control")(b), make_risk("treated")(b)), fit),
    difference = apply_delta_method(function(b) make_risk("treated")(b) - make_risk("control")(b), fit)
  )
}

build_tables <- function(weighted) {
  d <- prepare_data(swallows, weighted)
  terms <- "group * consistency + age"
  additive <- "group + consistency + age"
  fitters <- list(
    glm = function(terms) fit_glm(terms, d), clm = function(terms) fit_clm(terms, d),
    multinomial = function(terms) fit_vglm(terms, d, multinomial(refLevel = 1), "nominal")
  )
  fits <- lapply(fitters, function(fit) fit(terms))
  binary <- glm(unsafe ~ group + consistency + age, binomial, d, control = glm.control(1e-14, 100))
  ordinal <- fit_clm(additive, d)
  .GlobalEnv$nominal_test_data <- d  # nominal_test() evaluates its data argument in the global environment.
  nominal <- nominal_test(clm(category ~ group + consistency + age, data = nominal_test_data))[-1, ]
  counts <- aggregate(model.matrix(~ 0 + nominal, d), d[c("group", "consistency")], sum)
  compute_grouped_fit_tests <- function(family, y) {
    fit <- vglm(y ~ group + consistency, family, counts, epsilon = 1e-10, maxit = 200, criterion = "coefficients")
    expected <- fitted(fit) * rowSums(y)
    build_test_table(c("deviance", "Pearson"), c(deviance(fit), sum((y - expected)^2 / expected)), df.residual(fit))
  }
  events <- aggregate(cbind(yes = unsafe, no = 1 - unsafe) ~ group + consistency, d, sum)
  binomial_fit <- glm(cbind(yes, no) ~ group + consistency, binomial, events, control = glm.control(1e-14, 100))
  list(
    type_two = lapply(fitters, compute_type_two_tests),
    drop1 = list(glm = compute_drop1_tests(binary), clm = compute_drop1_tests(ordinal)),
    contrasts = lapply(fits[c("glm", "clm")], build_contrast_tables, d),
    margins = lapply(fits, build_margin_tables, terms, d),
    criteria = lapply(fits[c("glm", "clm")], function(fit) list(aic = AIC(fit), bic = BIC(fit))),
    nominal_test = rbind(
      compute_likelihood_ratio("all", ordinal, fit_clm("1", d, nominal = additive)), build_test_table(rownames(nominal), nominal$LRT, nominal$Df)
    ),
    goodness_of_fit = list(
      glm = build_test_table(
        c("deviance", "Pearson"), c(deviance(binomial_fit), sum(residuals(binomial_fit, "pearson")^2)),
        df.residual(binomial_fit)
      ),
      clm = compute_grouped_fit_tests(cumulative(parallel = TRUE), as.matrix(counts[3:6])),
      multinomial = compute_grouped_fit_tests(multinomial(refLevel = 1), as.matrix(counts[3:6]))
    )
  )
}

# ---- Repeated swallows ----

compute_profile_interval <- function(compute_deviance, sd) {
  min_deviance <- compute_deviance(sd)
  compute_deviance_excess <- function(s) compute_deviance(s) - min_deviance - qchisq(0.95, 1)
  c(uniroot(compute_deviance_excess, c(0.1, sd), tol = 1e-7)$root, uniroot(compute_deviance_excess, c(sd, 5), tol = 1e-7)$root)
}
fit_mixed_models <- function(weighted) {
  d <- prepare_data(repeated, weighted)
  terms <- "group + age + time + volume"
  build_mixed_formula <- function(response, terms) build_formula(response, paste(terms, "+ (1 | id)"))
  control <- glmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), tolPwrss = 1e-12)
  fit_glmer <- function(terms, ...) glmer(build_mixed_formula("unsafe", terms), d, binomial, nAGQ = 21, control = control, ...)
  fit_clmm <- function(terms) do.call(clmm, list(build_mixed_formula("category", terms), data = d, nAGQ = 21))
  binary <- fit_glmer(terms)
  ordinal <- fit_clmm(terms)
  fixed <- seq_along(coef(ordinal))
  deviance <- fit_glmer(terms, devFunOnly = TRUE)
  compute_binary_deviance <- function(s) nlminb(fixef(binary), function(b) deviance(c(s, b)))$objective
  compute_ordinal_deviance <- function(s) -2 * do.call(clmm2, list(
    build_formula("category", terms), random = quote(id), data = d, nAGQ = 21, sdFixed = s, Hess = FALSE
  ))$logLik
  binary_sd <- unname(getME(binary, "theta"))
  ordinal_sd <- c(ordinal$ST$id)
  plain <- list(glm = fit_glm(terms, d), clm = fit_clm(terms, d))
  list(
    glmer = list(
      rows = build_binary_rows(fixef(binary), vcov(binary)), log_likelihood = c(logLik(binary)), sd = binary_sd,
      sd_interval = compute_profile_interval(compute_binary_deviance, binary_sd), time = compute_likelihood_ratio("time", fit_glmer("group + age + volume"), binary)
    ),
    clmm = list(
      rows = build_clm_rows(coef(ordinal), vcov(ordinal)[fixed, fixed]), log_likelihood = c(logLik(ordinal)), sd = ordinal_sd,
      sd_interval = compute_profile_interval(compute_ordinal_deviance, ordinal_sd), time = compute_likelihood_ratio("time", fit_clmm("group + age + volume"), ordinal),
      nominal_time = 2 * c(do.call(clmm2, list(
        category ~ group + age + volume, nominal = ~time, random = quote(id), data = d, nAGQ = 21
      ))$logLik - logLik(ordinal))
    ),
    glm = list(rows = build_binary_rows(coef(plain$glm), vcovCL(plain$glm, d$id, type = "HC0"))),
    clm = list(rows = build_clm_rows(coef(plain$clm), vcovCL(plain$clm, d$id, type = "HC0")))
  )
}

# ---- Output ----

apply_weightings <- function(f, ...) list(plain = f(..., weighted = FALSE), weighted = f(..., weighted = TRUE))
packages <- c("ordinal", "VGAM", "lme4", "brglm2", "logistf", "emmeans", "sandwich")
result <- list(
  versions = c(list(R = as.character(getRversion())), sapply(packages, function(p) format(packageVersion(p)), simplify = FALSE)),
  data = list(
    swallows = swallows, separated = transform(separated, age = (age - 65) / 10), repeated = repeated, new = new,
    outside = outside
  ),
  fits = lapply(designs, function(terms) apply_weightings(fit_maximum_likelihood, terms)),
  outside = unname(suppressWarnings(predict(fit_glm(designs[["splines"]], prepare_data(swallows)), outside, type = "response"))),
  partial = apply_weightings(fit_partial_proportional_odds), firth = apply_weightings(fit_firth),
  tables = apply_weightings(build_tables), mixed = apply_weightings(fit_mixed_models)
)
writeLines(jsonlite::toJSON(result, dataframe = "columns", auto_unbox = TRUE, digits = I(10)), "tests/reference/models.json")
