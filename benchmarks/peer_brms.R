# One timed fit: Rscript peer_brms.R DATA FORMULA FAMILY COMPILED OUTPUT
# FORMULA and FAMILY are R code. The compiled model is kept in the file COMPILED, and is not timed.
suppressMessages(library(brms))
given <- commandArgs(TRUE)
if (!file.exists(given[4])) {
  # conda-forge's rstan does not know that its TBB is the new kind.
  writeLines("CPPFLAGS += -DTBB_INTERFACE_NEW", flags <- tempfile())
  Sys.setenv(R_MAKEVARS_USER = flags)
  data <- read.csv(given[1], stringsAsFactors = TRUE)
  saveRDS(brm(eval(str2lang(given[2])), data, eval(str2lang(given[3])), chains = 0), given[4])
}
model <- readRDS(given[4])
fit <- function(...) update(model, recompile = FALSE, refresh = 0, seed = 1, ...)
invisible(suppressWarnings(fit(chains = 1, iter = 10)))  # loads what it needs
if (given[5] != "none") {
  cat("ready\n")
  seconds <- system.time(result <- fit(chains = 4, cores = 2))[["elapsed"]]
  cat("finished\n")
  draws <- as.array(result)
  kept <- !grepl("^(lp__|lprior|disc|Intercept)", dimnames(draws)[[3]])
  writeBin(c(seconds, as.vector(draws[, , kept])), given[5])
}
