# One timed fit: Rscript peer_brms.R DATA FORMULA FAMILY COMPILED [PRIOR] OUTPUT
# FORMULA, FAMILY and PRIOR are R code. The compiled model is kept in the file COMPILED, and is not
# timed.
suppressMessages(library(brms))
given <- commandArgs(TRUE)
output <- tail(given, 1)
if (!file.exists(given[4])) {
  # conda-forge's rstan does not know that its TBB is the new kind.
  writeLines("CPPFLAGS += -DTBB_INTERFACE_NEW", flags <- tempfile())
  Sys.setenv(R_MAKEVARS_USER = flags)
  data <- read.csv(given[1], stringsAsFactors = TRUE)
  code <- function(i) eval(str2lang(given[i]))
  saveRDS(brm(code(2), data, code(3), if (length(given) > 5) code(5), chains = 0), given[4])
}
model <- readRDS(given[4])
fit <- function(...) update(model, recompile = FALSE, refresh = 0, seed = 1, ...)
invisible(suppressWarnings(fit(chains = 1, iter = 10)))  # loads what it needs
if (output != "none") {
  cat("ready\n")
  seconds <- system.time(result <- fit(chains = 4, cores = 2))[["elapsed"]]
  cat("finished\n")
  draws <- as.array(result)
  kept <- !grepl("^(lp__|lprior|disc|Intercept)", dimnames(draws)[[3]])
  writeBin(c(seconds, as.vector(draws[, , kept])), output)
}
