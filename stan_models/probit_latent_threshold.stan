// version: 1
// Probit regression as a latent threshold model, with any prior:
//   T ~ Normal(0, 1),  y = 1 exactly when T <= eta = design * beta + offset.
// The thresholds are integrated out, which leaves P(y = 1) = Phi(eta).
// Stan samples the whitened coefficients b, of which beta is a linear function.
functions {
  #include functions/binary.stanfunctions
  #include functions/priors.stanfunctions
}
data {
  int<lower=0> N;
  int<lower=1> P;
  matrix[N, P] X; // the design matrix, whitened
  vector[N] eta_mode; // the linear predictor at the mode, offset included
  vector<lower=0, upper=1>[N] y;
  vector<lower=0>[N] weight; // how many like outcomes the row stands for
  // The priors are independent on prior_mode + prior_map * b, in units of their scales.
  vector[P] prior_mode;
  matrix[P, P] prior_map;
  matrix[P, 4] prior_shape;
}
parameters {
  vector[P] b;
}
model {
  vector[P] standardised = prior_mode + prior_map * b;
  target += log_prior(standardised, prior_shape);
  vector[N] eta = eta_mode + X * b;
  target += probit_log_likelihood(eta, y, weight);
}

