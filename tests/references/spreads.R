# Makes spreads.json, with conda-forge's r-rjags, r-glmmtmb and r-jsonlite:
#   python tests/references/export_data.py FOLDER
#   Rscript tests/references/spreads.R FOLDER > tests/references/spreads.json
# The models are those of tests/model/test_parameter_formulas.py.
suppressMessages({library(rjags); library(glmmTMB)})
table <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))

jags <- function(code, data, nodes) {
  inits <- lapply(1:4, function(i) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = i))
  model <- jags.model(textConnection(code), data, inits, n.chains = 4, n.adapt = 2000, quiet = TRUE)
  update(model, 2000, progress.bar = "none")
  chains <- coda.samples(model, unname(nodes), 30000, thin = 3, progress.bar = "none")
  lapply(nodes, function(node) {
    x <- unlist(chains[, node])
    squares <- as.mcmc.list(lapply(chains[, node], function(chain) mcmc((chain - mean(x))^2)))
    list(mean = mean(x), sd = sd(x), mcse_mean = sd(x) / sqrt(effectiveSize(chains[, node])),
         mcse_sd = sd(unlist(squares)) / sqrt(effectiveSize(squares)) / (2 * sd(x)))
  })
}

# Its further parameter is log sigma, or minus the log of the dispersion.
estimates <- function(formula, spread, data, family, sign) {
  fit <- glmmTMB(formula, data, family, dispformula = spread)
  list(estimate = unname(c(fixef(fit)$cond, sign * fixef(fit)$disp)),
       se = unname(sqrt(diag(vcov(fit, full = TRUE)))), log_likelihood = as.numeric(logLik(fit)))
}

cars <- table("cars"); sleep <- table("sleepstudy"); quine <- table("quine"); air <- table("airquality")
posteriors <- list(
  # Under stanglm's default priors.
  cars = jags("model {
      for (i in 1:length(y)) { y[i] ~ dnorm(a + b * (x[i] - m), 1 / (s * exp(c * (x[i] - m)))^2) }
      a ~ dnorm(mean_y, 1 / (2.5 * sd_y)^2); b ~ dnorm(0, (sd_x / (2.5 * sd_y))^2)
      s ~ dexp(1 / sd_y); c ~ dnorm(0, (sd_x / 2.5)^2)
      a0 <- a - b * m; c0 <- log(s) - c * m
    }",
    with(cars, list(y = dist, x = speed, m = mean(speed), sd_x = sd(speed), mean_y = mean(dist),
                    sd_y = sd(dist))),
    c(Intercept = "a0", speed = "b", `sigma~Intercept` = "c0", `sigma~speed` = "c")),
  sleepstudy = jags("model {
      for (i in 1:length(y)) { y[i] ~ dnorm(a[g[i]] + b * x[i], exp(-2 * (c[g[i]] + d * x[i]))) }
      for (j in 1:18) { a[j] ~ dnorm(a0, 1 / s^2); c[j] ~ dnorm(c0, 1 / t^2) }
      first <- c[1] - c0
      a0 ~ dnorm(250, 1 / 100^2); b ~ dnorm(0, 1 / 20^2); s ~ dexp(0.02)
      c0 ~ dnorm(3, 1); d ~ dnorm(0, 1); t ~ dexp(1)
    }",
    list(y = sleep$Reaction, x = sleep$Days, g = as.integer(factor(sleep$Subject))),
    c(Intercept = "a0", Days = "b", `sigma~Intercept` = "c0", `sigma~Days` = "d",
      `sd(1|Subject)` = "s", `sigma~sd(1|Subject)` = "t", `sigma~1|Subject[308]` = "first")),
  quine = jags("model {
      for (i in 1:length(y)) {
        size[i] <- exp(-c - d * male[i])
        y[i] ~ dnegbin(size[i] / (size[i] + exp(a + b * n[i])), size[i])
      }
      a ~ dnorm(3, 1); b ~ dnorm(0, 1); c ~ dnorm(0, 1); d ~ dnorm(0, 1)
    }",
    with(quine, list(y = Days, n = 1 * (Eth == "N"), male = 1 * (Sex == "M"))),
    c(Intercept = "a", `Eth[T.N]` = "b", `dispersion~Intercept` = "c", `dispersion~Sex[T.M]` = "d")),
  airquality = jags("model {
      for (i in 1:length(y)) {
        y[i] ~ dgamma(exp(-c[g[i]]), exp(-c[g[i]] - a - b * x[i]))
      }
      for (j in 1:5) { c[j] ~ dnorm(c0, 1 / t^2) }
      a ~ dnorm(2, 1); b ~ dnorm(0, 1); c0 ~ dnorm(-2, 1); t ~ dexp(1)
    }",
    with(air, list(y = Wind, x = Temp - 78, g = Month - 4)),
    c(Intercept = "a", `I(Temp - 78)` = "b", `dispersion~Intercept` = "c0",
      `dispersion~sd(1|Month)` = "t")))

maxima <- list(
  cars = estimates(dist ~ speed, ~speed, cars, gaussian(), 1),
  quine = estimates(Days ~ Eth, ~Sex, quine, nbinom2(), -1),
  airquality = estimates(Wind ~ I(Temp - 78), ~ I(Temp - 78), air, Gamma("log"), -1))

out <- list(posteriors = posteriors, maxima = maxima)
cat(jsonlite::toJSON(out, auto_unbox = TRUE, pretty = TRUE, digits = I(8)), "\n")
