# Makes posteriors.json, with conda-forge's r-rstanarm, r-rjags, r-posterior and r-jsonlite:
#   python tests/references/export_data.py FOLDER
#   Rscript tests/references/posteriors.R FOLDER > tests/references/posteriors.json
# The priors are those that tests/test_references.py gives stanglm.
suppressMessages({library(rstanarm); library(rjags); library(posterior)})
table <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))

# draws: iterations by chains by parameters. weight: importance weights, by iteration and chain.
describe <- function(draws, names, weight = 1) {
  weight <- array(weight, dim(draws)[1:2])
  figures <- lapply(seq_along(names), function(i) {
    x <- draws[, , i]
    centre <- weighted.mean(x, weight)
    list(mean = centre, sd = sqrt(weighted.mean((x - centre)^2, weight)),
         mcse_mean = mcse_mean(x), mcse_sd = mcse_sd(x))
  })
  setNames(figures, names)
}

# rstanarm reports the variances of group effects.
grouped <- function(fit, names) {
  draws <- as.array(fit)
  variances <- grep("^Sigma", dimnames(draws)[[3]])
  draws[, , variances] <- sqrt(draws[, , variances])
  describe(draws[, , c(seq_along(fixef(fit)), variances)], names)
}

jags <- function(code, data, nodes, names) {
  inits <- lapply(1:4, function(i) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = i))
  model <- jags.model(textConnection(code), data, inits, n.chains = 4, n.adapt = 5000, quiet = TRUE)
  update(model, 5000, progress.bar = "none")
  chains <- coda.samples(model, nodes, 100000, thin = 10, progress.bar = "none")
  describe(unclass(as_draws_array(chains))[, , nodes], names)
}

out <- list()
cbpp <- table("cbpp")
out$cbpp <- jags("model {
    for (i in 1:length(y)) { y[i] ~ dbin(ilogit(inprod(X[i, ], b) + u[g[i]]), n[i]) }
    for (j in 1:15) { u[j] ~ dnorm(0, 1 / s^2) }
    for (k in 1:4) { b[k] ~ dnorm(0, 1 / 2.5^2) }
    s ~ dexp(1)
  }",
  list(y = cbpp$incidence, n = cbpp$size, g = cbpp$herd, X = model.matrix(~ factor(period), cbpp)),
  c(sprintf("b[%d]", 1:4), "s", "u[1]"),
  c("Intercept", sprintf("C(period)[T.%d]", 2:4), "sd(1|herd)", "1|herd[1]"))

sleep <- table("sleepstudy")
out$sleepstudy <- jags("model {
    for (i in 1:length(y)) { y[i] ~ dnorm(a[g[i]] + c[g[i]] * x[i], 1 / sigma^2) }
    for (j in 1:18) {
      a[j] ~ dnorm(b0, 1 / s0^2)
      c[j] ~ dnorm(b1 + r * s1 / s0 * (a[j] - b0), 1 / (s1^2 * (1 - r^2)))
    }
    slope <- c[1] - b1
    b0 ~ dnorm(250, 1 / 100^2); b1 ~ dnorm(0, 1 / 20^2)
    sigma ~ dexp(0.02); s0 ~ dexp(0.02); s1 ~ dexp(0.1); r ~ dunif(-1, 1)
  }",
  list(y = sleep$Reaction, x = sleep$Days, g = as.integer(factor(sleep$Subject))),
  c("b0", "b1", "sigma", "s0", "s1", "r", "slope"),
  c("Intercept", "Days", "sigma", "sd(1|Subject)", "sd(Days|Subject)", "cor(1,Days|Subject)",
    "Days|Subject[308]"))

out$Contraception <- grouped(
  stan_glmer(use == "Y" ~ age + urban + livch + (1 | district), table("Contraception"), binomial,
             iter = 3000, warmup = 500, seed = 1, refresh = 0),
  c("Intercept", "age", "urban[T.Y]", "livch[T.1]", "livch[T.2]", "livch[T.3+]", "sd(1|district)"))

ticks <- table("grouseticks")
out$grouseticks <- grouped(
  stan_glmer(TICKS ~ factor(YEAR) + HEIGHT + (1 | LOCATION / BROOD), ticks, poisson,
             prior_intercept = normal(log(mean(ticks$TICKS)), 2.5),
             adapt_delta = 0.995, iter = 4500, warmup = 500, seed = 1, refresh = 0),
  c("Intercept", "C(YEAR)[T.96]", "C(YEAR)[T.97]", "HEIGHT", "sd(1|LOCATION:BROOD)", "sd(1|LOCATION)"))

# rstanarm draws size = 1 / dispersion under a flat prior. The weights turn that into
# sqrt(dispersion) ~ Exponential(1).
nmes <- table("NMES1988")
draws <- as.array(stan_glm.nb(visits ~ health + chronic + gender + school + insurance, data = nmes,
                              prior_intercept = normal(log(mean(nmes$visits)), 2.5), prior_aux = NULL,
                              iter = 2500, warmup = 500, seed = 1, refresh = 0))
size <- draws[, , 8]
draws[, , 8] <- 1 / size
out$NMES1988 <- describe(draws,
  c("Intercept", "health[T.excellent]", "health[T.poor]", "chronic", "gender[T.male]", "school",
    "insurance[T.yes]", "dispersion"),
  weight = exp(-size^-0.5) * size^-1.5)

out$VerbAgg <- grouped(
  stan_glmer(r2 == "Y" ~ Anger + Gender + btype + situ + (1 | id) + (1 | item), table("VerbAgg"),
             binomial, adapt_delta = 0.85, iter = 2500, warmup = 500, seed = 1, refresh = 0),
  c("Intercept", "Anger", "Gender[T.M]", "btype[T.scold]", "btype[T.shout]", "situ[T.self]",
    "sd(1|id)", "sd(1|item)"))

cat(jsonlite::toJSON(out, auto_unbox = TRUE, pretty = TRUE, digits = I(6)), "\n")
