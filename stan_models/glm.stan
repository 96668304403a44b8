// version: 3
// The classical families, with any terms.
functions {
  #include functions/binary.stanfunctions
  #include functions/blocks.stanfunctions
  #include functions/coordinates.stanfunctions
  #include functions/families.stanfunctions
  #include functions/folding.stanfunctions
  #include functions/groups.stanfunctions
  #include functions/horseshoe.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/separation.stanfunctions
  
  // Python reads the number of each family from the lines below.
  real any_family_lpdf(data vector y,
                       int family,
                       int wrapper,
                       vector eta,
                       vector further,
                       data array[,] int ends,
                       data vector weight,
                       data vector extra,
                       int apart,
                       data matrix tally,
                       data array[] int cell) {
    real total = 0;
    if (family == 1) {
      total = bernoulli_logit_rows_lpdf(y | eta, weight);
    } else if (family == 2) {
      total = bernoulli_probit_rows_lpdf(y | eta, weight);
    } else if (family == 3) {
      total = bernoulli_cloglog_rows_lpdf(y | eta, weight);
    } else if (family == 4) {
      total = poisson_rows_lpdf(y | eta, weight);
    } else if (family == 5) {
      total = negative_binomial_rows_lpdf(y | eta, further, weight, tally, cell);
    } else if (family == 6) {
      total = gamma_rows_lpdf(y | eta, further, weight, tally);
    } else if (family == 7) {
      total = gaussian_rows_lpdf(y | eta, further, weight, tally);
    }
    return total;
  }
}
#include parts/any_terms.stan
