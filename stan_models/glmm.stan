// version: 1
// A generalized linear model of any family with K group terms, crossed or nested:
//   y ~ family(inverse_link(design * beta + offset + Z * u), scale),
//   the effects of a group ~ MultiNormal(0, diag(sd) * correlation * diag(sd)).
// Stan samples z, t and e, whose posterior is close to standard normal. They map one to one onto
// the whitened coefficients b, the hyperparameters and the group effects u.
functions {
  #include functions/binary.stanfunctions
  #include functions/families.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/coefficients.stanfunctions
  #include functions/groups.stanfunctions
}
data {
  int<lower=0> N; // zero for the prior alone
  int<lower=1> P;
  matrix[N, P] X; // the design matrix, whitened
  vector[N] eta_mode; // the linear predictor at the mode, offset included
  int<lower=1> family;
  vector[N] y; // the mean response of the observations in the row
  vector<lower=0>[N] weight; // and their number
  int<lower=0> T;
  matrix[T, 2] tally;
  // The priors are independent on prior_mode + prior_map * b, in units of their scales.
  vector[P] prior_mode;
  matrix[P, P] prior_map;
  matrix[P, 4] prior_shape;
  // The hyperparameters: the family's log scale, the log sds, then unconstrained correlations.
  int<lower=0, upper=1> has_scale;
  int<lower=1> S; // the scale and the sds
  int<lower=S> H;
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  matrix[P, H] drift;
  matrix[P, H] share;
  matrix[S, 6] scale_prior;
  vector[S] scale_power; // each prior is on scale^scale_power
  int<lower=1> K;
  array[K] int<lower=1> n_groups;
  array[K] int<lower=1> n_columns;
  vector<lower=0>[K] lkj_shape;
  int<lower=1> Q; // group effects of all terms
  vector[N * sum(n_columns)] Z; // a sparse N by Q matrix
  array[N * sum(n_columns)] int Z_column;
  array[N + 1] int Z_start;
  // What the data say of each u, to second order about the mode.
  matrix[Q, max(n_columns)] information;
  real information_slope; // how its log changes with the family's log scale
  vector[Q] pull_mode;
  matrix[Q, P] pull_map;
  int<lower=0> C; // a sparse Q by Q matrix that links each term to the coarser ones
  vector[C] coupling;
  array[C] int coupling_column;
  array[Q + 1] int coupling_start;
}
parameters {
  vector[P] z;
  vector[H] t;
  vector[Q] e;
}
model {
  vector[H] shift = hyper_whitening * t;
  vector[H] hyper = hyper_mode + shift;
  vector[P] spread = coefficient_spread(shift, share);
  vector[P] b = drift * shift + spread .* z;
  vector[S] log_value = scale_power .* head(hyper, S);
  target += sum(log(spread)) + sum(log_value); // the Jacobian
  vector[P] standardised = prior_mode + prior_map * b;
  target += log_prior(standardised, prior_shape);
  target += positive_log_prior(log_value, scale_prior);
  
  // Copied out through slices: indexing one element would move every vector to a slower layout.
  array[H] real h;
  for (i in 1 : H) {
    h[i] = sum(hyper[i : i]);
  }
  vector[1] information_scale = exp(information_slope * head(shift, 1));
  vector[Q] pull = pull_mode - pull_map * b;
  vector[Q] u = rep_vector(0, Q);
  int first = 1;
  int first_sd = has_scale + 1;
  int first_correlation = S + 1;
  for (k in 1 : K) {
    int J = n_groups[k];
    int q = n_columns[k];
    int pairs = choose(q, 2);
    int last = first + J * q - 1;
    array[q, q] real precision = term_precision_lp(segment(h, first_sd, q),
                                   h[first_correlation : first_correlation + pairs - 1],
                                   lkj_shape[k]);
    vector[J * q] own_pull = pull[first : last];
    if (k > 1) {
      own_pull -= csr_matrix_times_vector(Q, Q, coupling, coupling_column, coupling_start, u)[first : last];
    }
    u[first : last] = effects_lp(e[first : last], sum(information_scale) * own_pull,
                                 information[first : last, 1 : q], information_scale, precision, J,
                                 q);
    target += effects_log_prior(u[first : last], precision, J, q);
    first = last + 1;
    first_sd += q;
    first_correlation += pairs;
  }
  
  if (N > 0) {
    vector[N] eta = eta_mode + X * b + csr_matrix_times_vector(N, Q, Z, Z_column, Z_start, u);
    target += log_likelihood(family, eta, exp(h[1]), y, weight, tally);
  }
}

