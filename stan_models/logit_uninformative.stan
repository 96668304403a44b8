// version: 1
// Logistic regression with one zero-mean normal prior on every coefficient:
//   y ~ Bernoulli(inv_logit(design * beta + offset)),  beta ~ Normal(0, prior_sd).
// Stan samples b, where beta = beta_mode + whitening * b. The posterior of b is close to standard
// normal, and the change of variables is linear, so it needs no Jacobian.
functions {
  #include functions/binary.stanfunctions
}
data {
  int<lower=0> N;
  int<lower=1> P;
  matrix[N, P] X; // the design matrix, whitened
  vector[N] eta_mode; // the linear predictor at the mode, offset included
  vector<lower=0, upper=1>[N] y;
  vector<lower=0>[N] weight; // how many like outcomes the row stands for
  vector[P] beta_mode;
  matrix[P, P] whitening;
  real<lower=0> prior_sd;
}
parameters {
  vector[P] b;
}
model {
  vector[P] beta = beta_mode + whitening * b;
  target += normal_lupdf(beta | 0, prior_sd);
  vector[N] eta = eta_mode + X * b;
  target += logit_log_likelihood(eta, y, weight);
}

