# One timed fit: Rscript peer_rstanarm.R DATA FORMULA FAMILY LINK default|tuned|first [PRIOR] OUTPUT
# "first" prints a summary instead, to time a new process.
suppressMessages(library(rstanarm))
given <- commandArgs(TRUE)
fit <- function(...) {
  tuning <- if (given[5] == "tuned") list(QR = TRUE, init_r = 0.1, adapt_delta = 0.8)
  call <- list(as.formula(given[2]), data = data, family = get(given[3])(given[4]), refresh = 0, seed = 1)
  if (length(given) > 6) call$prior <- eval(str2lang(given[6]))
  fitter <- if (grepl("|", given[2], fixed = TRUE)) stan_glmer else stan_glm
  do.call(if (grepl("\\bs\\(", given[2])) stan_gamm4 else fitter, c(call, tuning, list(...)))
}
data <- read.csv(given[1], stringsAsFactors = TRUE)
if (given[5] == "first") {
  print(summary(fit(cores = 2)))
} else {
  suppressWarnings(stan_glm(mpg ~ wt, data = mtcars, refresh = 0))  # loads what it needs
  cat("ready\n")
  seconds <- system.time(result <- fit(cores = 2))[["elapsed"]]
  cat("finished\n")
  draws <- as.array(result)
  writeBin(c(seconds, as.vector(draws)), tail(given, 1))
}
