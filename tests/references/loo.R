# Makes loo.json, with conda-forge's r-loo and r-jsonlite, from the saved fit in tests/saved:
#   python -c "import stanglm; stanglm.load('tests/saved/format_1.nc').predict_draws().tofile('p.bin')"
#   Rscript tests/references/loo.R p.bin > tests/references/loo.json
crabs <- read.csv("stanglm/data/crabs.csv")
p <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e7), ncol = nrow(crabs), byrow = TRUE)
result <- loo::loo(t(dbinom(crabs$y, 1, t(p), log = TRUE)), r_eff = 1)
figures <- list(elpd = result$estimates[1, 1], se = result$estimates[1, 2], p = result$estimates[2, 1])
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(8)), "\n")
