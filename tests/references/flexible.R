# Makes flexible.json, with conda-forge's r-mgcv, r-rstanarm and r-jsonlite:
#   python tests/references/flexible_tables.py FOLDER
#   Rscript tests/references/flexible.R FOLDER > tests/references/flexible.json
# The models are those of tests/terms/test_smooths.py and test_horseshoe.py.
suppressMessages({library(mgcv); library(rstanarm)})
table <- function(name) {
  read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), stringsAsFactors = TRUE)
}

# The linear predictors at 40 of the rows, counted from 0.
curves <- function(formula, data, family = gaussian(), ...) {
  fit <- gam(formula, family, data, method = "REML", ...)
  rows <- round(seq(1, nrow(data), length.out = 40))
  at <- predict(fit, data[rows, ], se.fit = TRUE)
  list(rows = rows - 1, fit = t(unname(at$fit)), se = t(unname(at$se.fit)), edf = I(summary(fit)$edf))
}

horseshoe <- function(data) {
  fit <- stan_glm(
    y ~ ., data = data, prior = hs(1, 1, 5 / 195 / sqrt(100), 4, 2),
    prior_intercept = normal(0, 5), prior_aux = exponential(0.5),
    iter = 3500, warmup = 500, cores = 2, seed = 1, refresh = 0
  )
  kept <- c("(Intercept)", paste0("x", 0:19), "sigma")
  moments <- apply(as.array(fit)[, , kept], 3, function(x) {
    list(mean = mean(x), sd = sd(x), mcse_mean = posterior::mcse_mean(x),
         mcse_sd = posterior::mcse_mean((x - mean(x))^2) / (2 * sd(x)))
  })
  setNames(moments, gsub("[()]", "", kept))
}

quakes <- transform(table("quakes"), east = long / sd(long), north = lat / sd(lat))
cat(jsonlite::toJSON(auto_unbox = TRUE, digits = I(6), list(
  mcycle = curves(accel ~ s(times, k = 30), table("mcycle")),
  spread = curves(list(accel ~ s(times, k = 30), ~ s(times, k = 30)), table("mcycle"), gaulss(b = 0)),
  binary = curves(switch ~ s(arsenic, k = 30) + s(distance, k = 30), table("Wells"), binomial()),
  counts = curves(stations ~ s(mag, k = 22) + s(depth, k = 30), quakes, nb()),
  surface = curves(mag ~ s(east, north, k = 60), quakes),
  cycle = curves(value ~ s(month, bs = "cc", k = 13), table("nottem"), knots = list(month = c(0, 12))),
  horseshoe = horseshoe(table("sparse"))
)), "\n")
