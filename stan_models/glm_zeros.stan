// version: 1
// Hurdles and zero inflation, with any terms. The rows with y = 0 come last.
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
  #include functions/zeros.stanfunctions
  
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
    int n = rows(y) - apart;
    vector[n] plain = head(eta, n);
    vector[length(ends, 1, n)] spread = parameter(further, ends, 1, 1, n);
    real total = 0;
    if (n > 0) {
      if (family == 1) {
        total = poisson_rows_lpdf(head(y, n) | plain, head(weight, n));
      } else if (family == 2) {
        total = negative_binomial_rows_lpdf(head(y, n) | plain, spread, head
                  (weight, n), tally, cell);
      } else if (family == 3) {
        total = gamma_rows_lpdf(head(y, n) | plain, spread, head(weight, n), tally);
      } else if (family == 4) {
        total = gaussian_rows_lpdf(head(y, n) | plain, spread, head(weight, n), tally);
      }
    }
    if (wrapper == 1) {
      total += hurdle_rows_lpdf(y | family, eta, further, ends, weight, apart);
    } else if (wrapper == 2) {
      total += zero_inflated_rows_lpdf(y | family, eta, further, ends, weight, apart);
    }
    return total;
  }
}
#include parts/any_terms.stan
