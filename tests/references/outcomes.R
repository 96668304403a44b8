# Makes outcomes.json, with conda-forge's r-rjags, r-glmmtmb, r-ordinal, r-pscl, r-betareg,
# r-metafor, r-nnet, r-survival and r-jsonlite:
#   python tests/references/outcome_tables.py FOLDER
#   Rscript tests/references/outcomes.R FOLDER > tests/references/outcomes.json
# The posteriors are of y ~ x + z + (1 | g), under the default priors as docs/priors.md states them.
# The maxima are of y ~ x + z.
suppressMessages({library(rjags); library(glmmTMB); library(survival)})
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))
for (name in c("wine", "ticks", "visits", "hours", "sleep", "trials", "lung", "affairs", "ozone", "yield",
               "convicted", "herds", "votes")) assign(name, read(name))
lung$seen <- lung$seen == "True"

jags <- function(code, data, nodes, inits) function() {
  inits <- lapply(1:4, function(i) c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = i))
  model <- suppressWarnings(jags.model(textConnection(paste("model {", code, "}")), data, inits,
                                       n.chains = 4, n.adapt = 1000, quiet = TRUE))
  update(model, 500, progress.bar = "none")
  length <- min(30000, round(1.2e6 / data$N))
  chains <- coda.samples(model, unique(sub("\\[.*", "", nodes)), length, progress.bar = "none")
  lapply(nodes, function(node) {
    x <- unlist(chains[, node])
    squares <- as.mcmc.list(lapply(chains[, node], function(chain) mcmc((chain - mean(x))^2)))
    list(mean = mean(x), sd = sd(x), mcse_mean = sd(x) / sqrt(effectiveSize(chains[, node])),
         mcse_sd = sd(unlist(squares)) / sqrt(effectiveSize(squares)) / (2 * sd(x)))
  })
}
columns <- function(d, ...) c(as.list(d), N = nrow(d), J = max(d$g), list(...))

# The intercept's prior has centre m and unit s, and is a t with 3 degrees of freedom under a logit.
# The bound on the shape is far outside its posterior, and keeps JAGS from overflowing.
model <- function(d, likelihood, m, s = 1, further = character(), heavy = FALSE, ...) {
  weak <- if (heavy) "dt(%s, 1 / (2.5 * s)^2, 3)" else "dnorm(%s, 1 / (2.5 * s)^2)"
  priors <- c(
    zero = "zero ~ dunif(0, 1)", sigma = "sigma ~ dexp(1 / s)",
    dispersion = "root ~ dexp(1); dispersion <- root^2; size <- 1 / dispersion",
    shape = "inverse ~ dexp(1 / s) T(0.05, ); shape <- 1 / inverse", df = "df ~ dgamma(2, 0.1) T(1, )",
    `cut[0|between]` = "low <- a + min(e); for (k in 1:2) { e[k] ~ dnorm(0, shared / 2.5^2) }",
    `cut[between|1]` = "high <- a + max(e); shared ~ dgamma(1.5, 1.5)")
  code <- paste(
    "for (i in 1:N) { eta[i] <- u[g[i]] + b * x[i] + c * z[i] }",
    "for (j in 1:J) { u[j] ~ dnorm(a, 1 / tau^2) }; tau ~ dexp(1 / s); first <- u[1] - a",
    paste(c("a", "b", "c"), "~", sprintf(weak, c("m", 0, 0)), collapse = "\n"),
    paste(priors[further], collapse = "\n"), likelihood, sep = "\n")
  own <- setNames(sub("cut\\[0.*", "low", sub("cut\\[b.*", "high", further)), further)
  jags(gsub("}; ", "}\n", code), columns(d, m = m, s = s, ...),
       c(Intercept = "a", x = "b", z = "c", `sd(1|g)` = "tau", `1|g[1]` = "first", own),
       c(list(a = m, b = 0, c = 0, tau = s / 2, u = rep(m, max(d$g))),
         list(sigma = s, root = 0.5, inverse = s, e = c(-1, 1))[
           c("sigma", "dispersion", "shape", "cut[0|between]") %in% further]))
}
over <- function(set, code) sprintf("for (k in 1:length(%s)) { %s }", set, gsub("\\[i\\]", sprintf("[%s[k]]", set), code))

ordered <- function(inverse, link) jags(
  sprintf("for (i in 1:N) {
      for (k in 1:4) { below[i, k] <- %s(cut[k] - tau * v[g[i]] - b * x[i] - c * z[i]) }
      p[i, 1] <- below[i, 1]; p[i, 5] <- 1 - below[i, 4]
      for (k in 2:4) { p[i, k] <- below[i, k] - below[i, k - 1] }
      y[i] ~ dcat(p[i, ])
    }
    for (k in 1:4) { e[k] ~ dnorm(0, shared / s^2) }
    cut <- sort(e); shared ~ dgamma(1.5, 1.5)
    for (j in 1:J) { v[j] ~ dnorm(0, 1) }
    tau ~ dexp(1); b ~ dt(0, 1 / s^2, 3); c ~ dt(0, 1 / s^2, 3)", inverse),
  columns(wine, s = if (link == "probit") 2.5 * 1.5958 else 2.5),
  c(x = "b", z = "c", `sd(1|g)` = "tau", setNames(sprintf("cut[%d]", 1:4), sprintf("cut[%d|%d]", 1:4, 2:5))),
  list(b = 0, c = 0, v = rep(0, 9), e = -1.5:1.5))

zeros <- function(d, chance, rest, m, s = 1, further = character()) model(
  d, paste("for (i in 1:N) { none[i] ~ dbern(", chance, ") }\n", over("some", rest)), m, s,
  c("zero", further), none = 1 * (d$y == 0), some = which(d$y > 0))
poisson_above <- "y[i] ~ dpois(exp(eta[i])) T(1, )"
negative_above <- "y[i] ~ dnegbin(size / (size + exp(eta[i])), size) T(1, )"
log_mean <- function(d) log(mean(d$y[d$y > 0]))
logs <- log(hours$y[hours$y > 0])

# A censored row is a success whose chance is the tail's. m and s come from a censored normal.
censored <- function(d, law, side, values, further, m_shift = 0, has_units = TRUE) {
  times <- Surv(ifelse(side < 0, NA, values), ifelse(side > 0, NA, values), type = "interval2")
  normal <- survreg(times ~ 1, dist = "gaussian")
  cdf <- sub("^d(\\w+)\\(", "p\\1(y[i], ", law)
  model(d, paste(over("plain", paste("y[i] ~", law)), "\n",
                 over("cut", sprintf("one[i] ~ dbern(above[i] + (1 - 2 * above[i]) * %s)", cdf))),
        unname(coef(normal)) + m_shift, if (has_units) max(sd(values), normal$scale) else 1, further,
        plain = which(side == 0), cut = which(side != 0), above = 1 * (side > 0), one = rep(1, nrow(d)))
}
each <- function(code) paste("for (i in 1:N) {", code, "}")
weibull <- "dweib(shape, exp(-shape * eta[i]))"
lognormal <- "dlnorm(eta[i], 1 / sigma^2)"
beta <- "dbeta(size * ilogit(eta[i]), size * ilogit(-eta[i]))"
known <- sqrt(var(trials$y) + exp(2 * mean(log(trials$se))))
between <- convicted$y > 0 & convicted$y < 1

vote <- as.integer(factor(votes$y)); counts <- table(vote); stopifnot(order(-counts) == c(2, 1, 3))
contrasts <- rbind(c(1, -1, 0), sqrt(4 / 3) * c(-0.5, -0.5, 1))  # each against the commoner ones
prefix <- paste0(levels(factor(votes$y)), "~")

posteriors <- list(
  `ordinal logit` = ordered("ilogit", "logit"),
  `ordinal probit` = ordered("phi", "probit"),
  `ordinal cloglog` = ordered("icloglog", "cloglog"),
  `zero-inflated poisson` = zeros(ticks, "zero + (1 - zero) * exp(-exp(eta[i]))", poisson_above, log_mean(ticks)),
  `zero-inflated negative binomial` = zeros(visits, "zero + (1 - zero) * (size / (size + exp(eta[i])))^size",
                                            negative_above, log_mean(visits), 1, "dispersion"),
  `hurdle poisson` = zeros(ticks, "zero", poisson_above, log_mean(ticks)),
  `hurdle negative binomial` = zeros(ticks, "zero", negative_above, log_mean(ticks), 1, "dispersion"),
  `hurdle gamma` = zeros(hours, "zero", "y[i] ~ dgamma(size, size * exp(-eta[i]))", log_mean(hours), 1, "dispersion"),
  `hurdle lognormal` = zeros(hours, "zero", paste("y[i] ~", lognormal), mean(logs), sd(logs), "sigma"),
  `student t` = model(ozone, each("y[i] ~ dt(eta[i], 1 / sigma^2, df)"), mean(ozone$y), sd(ozone$y), c("sigma", "df")),
  lognormal = model(sleep, each(paste("y[i] ~", lognormal)), mean(log(sleep$y)), sd(log(sleep$y)), "sigma"),
  weibull = model(ozone, each(paste("y[i] ~", weibull)), mean(log(ozone$y)), sd(log(ozone$y)), "shape"),
  `known errors` = model(trials, each("y[i] ~ dnorm(eta[i], 1 / se[i]^2)"), mean(trials$y), known),
  `student t, known errors` = model(trials, each("y[i] ~ dt(eta[i], 1 / se[i]^2, df)"), mean(trials$y), known, "df"),
  `weibull, event` = censored(lung, weibull, 1 - lung$seen, log(lung$y), "shape"),
  `lognormal, event` = censored(lung, lognormal, 1 - lung$seen, log(lung$y), "sigma"),
  `gamma, event` = censored(lung, "dgamma(size, size * exp(-eta[i]))", 1 - lung$seen, log(lung$y),
                            "dispersion", log_mean(lung) - mean(log(lung$y)), FALSE),
  `gaussian, limits` = censored(affairs, "dnorm(eta[i], 1 / sigma^2)", (affairs$y == 12) - (affairs$y == 0), affairs$y, "sigma"),
  `student t, limit` = censored(ozone, "dt(eta[i], 1 / sigma^2, df)", -(ozone$y == 15), ozone$y, c("sigma", "df")),
  `lognormal, limit` = censored(ozone, lognormal, -(ozone$y == 15), log(ozone$y), "sigma"),
  beta = model(yield, each(paste("y[i] ~", beta)), qlogis(mean(yield$y)), 1, "dispersion", TRUE),
  `ordered beta` = model(
    convicted, paste(each("p[i, 1] <- ilogit(low - eta[i]); p[i, 3] <- ilogit(eta[i] - high)
                        p[i, 2] <- 1 - p[i, 1] - p[i, 3]; part[i] ~ dcat(p[i, ])"), "\n",
                  over("plain", paste("y[i] ~", beta))),
    qlogis(mean(convicted$y[between])), 1, c("dispersion", "cut[0|between]", "cut[between|1]"), TRUE,
    part = 1 + (convicted$y > 0) + (convicted$y == 1), plain = which(between)),
  `beta-binomial` = model(
    herds, each("y[i] ~ dbetabin(size * ilogit(eta[i]), size * ilogit(-eta[i]), n[i])"),
    qlogis((sum(herds$y) + 0.5) / (sum(herds$n) + 1)), 1, "dispersion", TRUE),
  categorical = jags(
    "for (i in 1:N) {
       for (k in 1:3) { p[i, k] <- exp(tau[k] * v[k, g[i]] + B[k, 1] + B[k, 2] * x[i] + B[k, 3] * z[i]) }
       vote[i] ~ dcat(p[i, ])
     }
     for (j in 1:3) {
       for (r in 1:2) { h[r, j] ~ dt((j == 1) * m[r], 1 / 2.5^2, 3) }
       B[1, j] <- 0; B[2:3, j] <- back %*% h[, j]; tau[j] ~ dexp(1)
       for (l in 1:J) { v[j, l] ~ dnorm(0, 1) }
     }",
    columns(votes[-1], vote = vote, back = solve(contrasts[, -1]), m = drop(contrasts %*% log(counts + 0.5))),
    c(setNames(sprintf("B[%d,%d]", 2:3, rep(1:3, each = 2)), paste0(prefix[-1], rep(c("Intercept", "x", "z"), each = 2))),
      setNames(sprintf("tau[%d]", 1:3), paste0(prefix, "sd(1|g)"))),
    list(h = matrix(0, 2, 3), tau = rep(0.5, 3), v = matrix(0, 3, 5))))
load.module("mix", quiet = TRUE)  # for dbetabin
posteriors <- parallel::mclapply(posteriors, function(run) run(), mc.preschedule = FALSE)

# `errors` are of the first estimates. `formula` is that of a further parameter.
maximum <- function(estimates, errors, log_likelihood, formula = NULL) list(
  estimates = as.list(estimates), errors = unname(errors), log_likelihood = as.numeric(log_likelihood),
  formulas = I(c("y ~ x + z", formula)))
named <- function(values, prefix = "") setNames(values, paste0(prefix, sub("\\(Intercept\\)", "Intercept", names(values))))
errors <- function(fit, count = 3) sqrt(diag(as.matrix(vcov(fit))))[1:count]
by_clm <- function(link) {
  fit <- ordinal::clm(factor(y) ~ x + z, data = wine, link = link)
  maximum(c(fit$beta, setNames(fit$alpha, sprintf("cut[%s]", names(fit$alpha)))),
          errors(fit, 6)[c(5:6, 1:4)], logLik(fit))
}
by_pscl <- function(fitter, dist, sign, d = ticks) {
  fit <- fitter(y ~ x + z | x, data = d, dist = dist, reltol = 1e-14)
  maximum(c(named(fit$coefficients$count), named(sign * fit$coefficients$zero, "zero~"),
            dispersion = if (dist == "negbin") 1 / unname(fit$theta)), errors(fit, 5), logLik(fit), "zero ~ x")
}
by_tmb <- function(fit, further, formula = NULL) maximum(
  c(named(fixef(fit)$cond), further), sqrt(diag(vcov(fit)$cond)), logLik(fit), formula)
by_survreg <- function(times, d, dist) {
  fit <- survreg(times ~ x + z, d, dist = dist)
  maximum(c(named(coef(fit)), if (dist == "weibull") c(shape = 1 / fit$scale) else c(sigma = fit$scale)),
          errors(fit), logLik(fit))
}
# No package here fits these, so R's own densities are maximised.
by_optim <- function(start, log_likelihood, report) {
  fit <- optim(start, function(p) -sum(log_likelihood(p)), method = "BFGS", hessian = TRUE,
               control = list(reltol = 1e-15, maxit = 5000, ndeps = rep(1e-5, length(start))))
  maximum(c(setNames(fit$par[1:3], c("Intercept", "x", "z")), report(fit$par[-(1:3)])),
          sqrt(diag(solve(optimHess(fit$par, function(p) -sum(log_likelihood(p))))))[1:3], -fit$value)
}
line <- function(p, d) p[1] + p[2] * d$x + p[3] * d$z
interval <- function(y, low, high) Surv(ifelse(y == low, NA, y), ifelse(y == high, NA, y), type = "interval2")

maxima <- list(
  `ordinal logit` = by_clm("logit"), `ordinal probit` = by_clm("probit"), `ordinal cloglog` = by_clm("cloglog"),
  `zero-inflated poisson` = by_pscl(pscl::zeroinfl, "poisson", 1),
  `zero-inflated negative binomial` = by_pscl(pscl::zeroinfl, "negbin", 1, visits),
  `hurdle poisson` = by_pscl(pscl::hurdle, "poisson", -1),
  `hurdle negative binomial` = by_pscl(pscl::hurdle, "negbin", -1),
  `hurdle gamma` = local({
    fit <- glmmTMB(y ~ x + z, hours, ziGamma("log"), ziformula = ~1)
    by_tmb(fit, c(zero = plogis(unname(fixef(fit)$zi)), dispersion = sigma(fit)^2))
  }),
  `hurdle lognormal` = local({
    rest <- survreg(Surv(y) ~ x + z, hours[hours$y > 0, ], dist = "lognormal")
    none <- glm(y == 0 ~ x, binomial, hours)
    maximum(c(named(coef(rest)), named(coef(none), "zero~"), sigma = rest$scale),
            c(errors(rest), errors(none, 2)), logLik(rest) + logLik(none), "zero ~ x")
  }),
  `student t` = local({
    fit <- glmmTMB(I(y / 50) ~ x + z, ozone, t_family(), dispformula = ~x)
    maximum(c(50 * named(fixef(fit)$cond), named(fixef(fit)$disp + c(log(50), 0), "sigma~"),
              df = unname(family_params(fit))),
            50 * sqrt(diag(vcov(fit)$cond)), logLik(fit) - nrow(ozone) * log(50), "sigma ~ x")
  }),
  lognormal = by_survreg(Surv(sleep$y), sleep, "lognormal"),
  weibull = by_survreg(Surv(ozone$y), ozone, "weibull"),
  `known errors` = local({
    fit <- metafor::rma(y, sei = se, mods = ~ x + z, data = trials, method = "FE")
    maximum(setNames(coef(fit), c("Intercept", "x", "z")), fit$se, fit$fit.stats["ll", "ML"])
  }),
  `student t, known errors` = by_optim(
    c(-0.7, 0, 0, 0), function(p) dt((trials$y - line(p, trials)) / trials$se, 1 + exp(p[4]), log = TRUE) - log(trials$se),
    function(p) c(df = 1 + exp(p))),
  `weibull, event` = by_survreg(Surv(lung$y, lung$seen), lung, "weibull"),
  `lognormal, event` = by_survreg(Surv(lung$y, lung$seen), lung, "lognormal"),
  `gamma, event` = by_optim(c(6, 0, 0, 0), function(p) {
    size <- exp(-p[4]); rate <- size * exp(-line(p, lung))
    ifelse(lung$seen, dgamma(lung$y, size, rate, log = TRUE), pgamma(lung$y, size, rate, lower.tail = FALSE, log.p = TRUE))
  }, function(p) c(dispersion = exp(p))),
  `gaussian, limits` = by_survreg(interval(affairs$y, 0, 12), affairs, "gaussian"),
  `student t, limit` = by_optim(c(40, 20, -10, 3, 1), function(p) {
    r <- (ozone$y - line(p, ozone)) / exp(p[4]); df <- 1 + exp(p[5])
    ifelse(ozone$y == 15, pt(r, df, log.p = TRUE), dt(r, df, log = TRUE) - p[4])
  }, function(p) c(sigma = exp(p[1]), df = 1 + exp(p[2]))),
  `lognormal, limit` = by_survreg(interval(ozone$y, 15, Inf), ozone, "lognormal"),
  beta = local({
    fit <- betareg::betareg(y ~ x + z | x, yield, hessian = TRUE, fsmaxit = 0, reltol = 1e-15)
    maximum(c(named(coef(fit, "mean")), named(-coef(fit, "precision"), "dispersion~")), errors(fit, 5),
            logLik(fit), "dispersion ~ x")
  }),
  `ordered beta` = local({
    fit <- glmmTMB(y ~ x + z, convicted, ordbeta())
    by_tmb(fit, c(setNames(qlogis(family_params(fit)), c("cut[0|between]", "cut[between|1]")), dispersion = 1 / sigma(fit)))
  }),
  `beta-binomial` = local({
    fit <- glmmTMB(cbind(y, n - y) ~ x + z, herds, betabinomial())
    by_tmb(fit, c(dispersion = 1 / sigma(fit)))
  }),
  categorical = local({
    fit <- nnet::multinom(y ~ x + z, votes, trace = FALSE, reltol = 1e-15)
    maximum(c(named(coef(fit)[1, ], prefix[2]), named(coef(fit)[2, ], prefix[3])), errors(fit, 6), logLik(fit))
  }))

out <- list(posteriors = posteriors, maxima = maxima)
cat(jsonlite::toJSON(out, auto_unbox = TRUE, pretty = TRUE, digits = I(8)), "\n")
