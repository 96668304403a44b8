// version: 1
// Heavy tails, times and censoring, with any terms. The censored rows come last.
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
  #include functions/tails.stanfunctions
  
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
    vector[length(ends, size(ends), n)] last = parameter(further, ends, size(ends), 1, n);
    real total = 0;
    if (n > 0) {
      if (family == 1) {
        total = gaussian_rows_lpdf(head(y, n) | plain, spread, head(weight, n), tally);
      } else if (family == 2) {
        total = weibull_rows_lpdf(head(y, n) | plain, spread, head(weight, n));
      } else if (family == 3) {
        total = gamma_rows_lpdf(head(y, n) | plain, spread, head(weight, n), tally);
      } else if (family == 4) {
        total = student_t_rows_lpdf(head(y, n) | plain, spread, last, head(weight, n));
      }
    }
    if (apart > 0) {
      if (wrapper == 1) {
        total += censored_rows_lpdf(tail(y, apart) | family, tail(eta, apart), further, ends,
                   tail(weight, apart), tail(extra, apart), n + 1);
      }
    }
    return total;
  }
}
#include parts/any_terms.stan
