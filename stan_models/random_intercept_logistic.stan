// version: 1
// Logistic regression with random intercepts for H grouping factors, crossed or nested:
//   y ~ Bernoulli(inv_logit(design * beta + offset + Z * u)),
//   u[j] ~ Normal(0, sd[factor_of[j]]).
// Stan samples z, t and e, whose posterior is close to standard normal. They map one to one onto
// the whitened coefficients b, the log sds and the intercepts u.
functions {
  #include functions/binary.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/coefficients.stanfunctions
}
data {
  int<lower=0> N; // zero for the prior alone
  int<lower=1> P;
  matrix[N, P] X; // the design matrix, whitened
  vector[N] eta_mode; // the linear predictor at the mode, offset included
  vector<lower=0, upper=1>[N] y;
  vector<lower=0>[N] weight; // how many like outcomes the row stands for
  // The priors are independent on prior_mode + prior_map * b, in units of their scales.
  vector[P] prior_mode;
  matrix[P, P] prior_map;
  matrix[P, 4] prior_shape;
  int<lower=1> H; // factors, one sd each
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  matrix[P, H] drift;
  matrix[P, H] share;
  matrix[H, 6] scale_prior;
  int<lower=1> Q; // groups of all factors
  array[Q] int<lower=1, upper=H> factor_of;
  vector[H] n_groups;
  vector[N * H] Z; // a sparse N by Q matrix that marks the groups of each row
  array[N * H] int Z_column;
  array[N + 1] int Z_start;
  // What the data say of each u, to second order about the mode.
  matrix[Q, 1] information;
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
  vector[H] log_sd = hyper_mode + shift;
  vector[P] spread = coefficient_spread(shift, share);
  vector[P] b = drift * shift + spread .* z;
  
  // Each u gets its conditional mean and variance: centred if its group is large, else not.
  vector[Q] precision = exp(-2 * log_sd)[factor_of];
  vector[Q] u_variance = inv(information[ : , 1] + precision);
  vector[Q] uncoupled = u_variance .* (pull_mode - pull_map * b) + sqrt(u_variance) .* e;
  vector[Q] u = uncoupled;
  for (k in 2 : H) {
    u = uncoupled
        - u_variance .* csr_matrix_times_vector(Q, Q, coupling, coupling_column, coupling_start, u);
  }
  target += sum(log_sd) + sum(log(spread)) + sum(log(u_variance)) / 2; // the Jacobian
  
  vector[P] standardised = prior_mode + prior_map * b;
  target += log_prior(standardised, prior_shape);
  target += positive_log_prior(log_sd, scale_prior);
  target += -dot_product(precision, square(u)) / 2 - dot_product(n_groups, log_sd);
  
  if (N > 0) {
    vector[N] eta = eta_mode + X * b + csr_matrix_times_vector(N, Q, Z, Z_column, Z_start, u);
    target += logit_log_likelihood(eta, y, weight);
  }
}

