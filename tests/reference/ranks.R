# Writes ranks.json, with the data and R's results. Run it from this directory: Rscript ranks.R
set.seed(20)
simulate_pas <- function(shift) {
  thresholds <- qlogis(cumsum(c(.42, .18, .15, .01, .08, .01, .05)))
  findInterval(rlogis(length(shift)) + shift, thresholds) + 1
}
build_case <- function(test, method, data, result) {
  list(test = test, method = method, data = as.list(data), statistic = unname(result$statistic),
       p_value = result$p.value, estimate = unname(result$estimate))
}
cases <- list()
add_case <- function(...) cases[[length(cases) + 1]] <<- build_case(...)

for (n in c(24, 150)) {
  d <- data.frame(g = sample(c("a", "b"), n, TRUE, c(.4, .6)))
  d$pas <- simulate_pas(0.6 * (d$g == "b"))
  add_case("mann_whitney", "asymptotic", d, wilcox.test(pas ~ g, d, exact = FALSE))

  d <- data.frame(g = sample(c("a", "b", "c", "d"), n, TRUE))
  d$pas <- simulate_pas(0.8 * (d$g == "c"))
  add_case("kruskal_wallis", "asymptotic", d, kruskal.test(pas ~ g, d))

  d <- data.frame(g = round(rnorm(n, 70, 9)))
  d$pas <- simulate_pas((70 - d$g) / 20)
  add_case("spearman", "asymptotic", d, cor.test(d$pas, d$g, method = "spearman", exact = FALSE))

  d <- expand.grid(id = 1:(n / 2), g = c("a", "b"), stringsAsFactors = FALSE)
  d$pas <- simulate_pas(rnorm(n / 2)[d$id] - 0.7 * (d$g == "b"))
  add_case("wilcoxon", "asymptotic", d, wilcox.test(d$pas[d$g == "a"], d$pas[d$g == "b"], paired = TRUE, exact = FALSE))

  d <- expand.grid(id = 1:(n / 3), g = c("a", "b", "c"), stringsAsFactors = FALSE)
  d$pas <- simulate_pas(rnorm(n / 3)[d$id] + 0.7 * (d$g == "b"))
  add_case("friedman", "asymptotic", d, friedman.test(pas ~ g | id, d))
}

# R is exact only without ties.
d <- data.frame(g = rep(c("a", "b"), c(3, 5)), pas = c(1, 2, 5, 3, 4, 6, 7, 8))
add_case("mann_whitney", "exact", d, wilcox.test(pas ~ g, d, exact = TRUE))
d <- data.frame(g = c(50, 62, 55, 71, 66, 90, 58, 84), pas = 1:8)
add_case("spearman", "exact", d, cor.test(d$pas, d$g, method = "spearman", exact = TRUE))
d <- data.frame(id = rep(1:7, 2), g = rep(c("a", "b"), each = 7), pas = c(2, 1, 4, 5, 7, 8, 8, 1, 3, 1, 1, 2, 2, 1))
add_case("wilcoxon", "exact", d, wilcox.test(d$pas[1:7], d$pas[8:14], paired = TRUE, exact = TRUE))

lines <- vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, digits = NA, null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "ranks.json")
