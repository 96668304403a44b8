# Makes questions.json, with conda-forge's r-brms, r-marginaleffects, r-collapse and r-jsonlite:
#   python tests/references/question_tables.py FOLDER
#   Rscript tests/references/questions.R FOLDER > tests/references/questions.json
# It holds a few of brms's draws, and what marginaleffects makes of each of them.
suppressMessages({library(brms); library(marginaleffects)})
folder <- commandArgs(TRUE)[1]
# conda-forge's rstan does not know that its TBB is the new kind.
writeLines("CPPFLAGS += -DTBB_INTERFACE_NEW", flags <- tempfile())
Sys.setenv(R_MAKEVARS_USER = flags)

# A row for each estimate: its labels, then its draws.
by_draw <- function(result, keys) {
  keys <- intersect(c(keys, "group"), names(result))
  labels <- do.call(paste, c(list(character(nrow(result))), as.data.frame(result)[keys]))
  setNames(asplit(unname(get_draws(result, "PxD")), 1), trimws(labels))
}

questions <- function(fit, data, w, x, ...) {
  contrasts <- function(variables, comparison = "difference", by = TRUE) {
    found <- avg_comparisons(fit, data, variables, comparison = comparison, by = by, wts = w, ...)
    by_draw(found, c(if (is.character(by)) by, "contrast"))
  }
  set <- list(f = c("a", "b"), x = x)
  found <- list(
    overall = by_draw(avg_predictions(fit, data, wts = w, ...), NULL),
    split = by_draw(avg_predictions(fit, data, by = c("b", "f"), wts = w, ...), c("b", "f")),
    set = by_draw(
      avg_predictions(fit, data, variables = set, by = c("f", "x", "b"), wts = w, ...),
      c("f", "x", "b")
    ),
    difference = contrasts("f", by = "b"),
    pairs = contrasts(list(f = "pairwise")),
    ratio = contrasts(list(x = x), "ratio"),
    slope = by_draw(avg_slopes(fit, data, variables = "x", by = "b", wts = w, eps = 1e-4, ...), "b")
  )
  if (family(fit)$family != "poisson") found$log_odds_ratio <- contrasts("f", "lnor")
  found
}

case <- function(name, formula, family, x, ...) {
  data <- read.csv(file.path(folder, paste0(name, ".csv")), stringsAsFactors = TRUE)
  invisible(capture.output(fit <- suppressWarnings(brm(
    formula, data, family, chains = 1, warmup = 300, iter = 305, seed = 1, refresh = 0,
    file = file.path(folder, name)
  ))))
  list(
    draws = as.list(as.data.frame(fit)),
    plain = questions(fit, data, FALSE, x, ...),
    weighted = questions(fit, data, "w", x, ...)
  )
}

cat(jsonlite::toJSON(auto_unbox = TRUE, digits = I(11), list(
  marginaleffects = as.character(packageVersion("marginaleffects")),
  birthwt = case("birthwt", y ~ f * x + b, bernoulli(), c(100, 150)),
  Insurance = case("Insurance", y ~ f + b + offset(log(x)), poisson(), c(100, 150)),
  survey = case("survey", y ~ f * b + x, cumulative(), c(60, 90)),
  bacteria = case("bacteria", y ~ f + x + b + (1 + x | g), bernoulli(), c(2, 8))
)), "\n")
