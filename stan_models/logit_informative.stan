// version: 1
// Logistic regression with any prior:
//   y ~ Bernoulli(inv_logit(design * beta + offset)).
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
  target += logit_log_likelihood(eta, y, weight);
}

