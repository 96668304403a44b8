// version: 3
// Logistic regression with random intercepts u, for H grouping factors that are crossed or nested.
functions {
  #include functions/binary.stanfunctions
  #include functions/coordinates.stanfunctions
  #include functions/folding.stanfunctions
  #include functions/priors.stanfunctions
}
data {
  int<lower=0> N;
  int<lower=1> P;
  matrix[N, P] X; // in the basis where the priors are independent: by default, centred
  vector[N] known; // the offset
  vector<lower=0, upper=1>[N] y;
  vector<lower=0>[N] weight; // how many like outcomes the row stands for
  matrix[P, 6] prior;
  int<lower=1> H; // factors, one sd each
  matrix[H, 6] scale_prior;
  int<lower=1> Q; // groups of all factors
  array[Q] int<lower=1, upper=H> factor_of;
  vector[N * H] Z; // a sparse N by Q matrix that marks the groups of each row
  array[N * H] int Z_column;
  array[N + 1] int Z_start;
  int<lower=0> n_axes; // of the rows that are folded away, if any are
  matrix[n_axes, 3] rest;
  matrix[n_axes, P] rest_beta;
  matrix[n_axes, Q] rest_u;
  
  // The posterior's approximate shape, as in glm.stan. It changes the speed, not the answer.
  vector[P] beta_mode;
  matrix[P, P] whitening;
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  vector[H] stretch;
  matrix[P, H] drift;
  matrix[P, H] share;
  matrix[Q, 1] information;
  vector[Q] pull_mode;
  matrix[Q, P] pull_map;
  int<lower=0> C;
  vector[C] coupling;
  array[C] int coupling_column;
  array[Q + 1] int coupling_start;
}
transformed data {
  vector[Q] u_information = information[ : , 1];
}
parameters {
  // Close to standard normal, and one to one with beta, sd and u.
  vector[P] z;
  vector[H] t;
  vector[Q] e;
}
model {
  vector[H] shift = hyper_whitening * stretched(t, stretch);
  target += log_stretch(t, stretch);
  vector[P] b = whitened_lp(z, shift, drift, share);
  vector[P] beta = beta_mode + whitening * b;
  vector[H] log_sd = hyper_mode + shift;
  vector[H] sd = positive_lp(log_sd);
  vector[Q] precision = inv(square(sd))[factor_of];
  vector[Q] u = intercepts_lp(e, precision, pull_mode - pull_map * b, u_information, coupling,
                              coupling_column, coupling_start, H - 1);
  
  beta ~ normal_t_or_laplace(prior);
  sd ~ normal_t_or_laplace(scale_prior);
  u ~ normal(0, sd[factor_of]);
  if (N > 0) {
    vector[N] eta = known + X * beta + csr_matrix_times_vector(N, Q, Z, Z_column, Z_start, u);
    y ~ bernoulli_logit_rows(eta, weight);
  }
  if (n_axes > 0) {
    target += folded_rows(rest_beta * beta + rest_u * u, rest);
  }
}
