// version: 3
// Probit regression as a latent threshold model: T ~ Normal(0, 1), and y = 1 exactly when
// T <= eta. The thresholds are integrated out, which leaves P(y = 1) = Phi(eta).
functions {
  #include functions/binary.stanfunctions
  #include functions/folding.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/separation.stanfunctions
}
data {
  int<lower=0> N;
  int<lower=1> P;
  matrix[N, P] X; // in the basis where the priors are independent: by default, centred
  vector[N] known; // the offset
  vector<lower=0, upper=1>[N] y;
  vector<lower=0>[N] weight; // how many like outcomes the row stands for
  int<lower=0> n_axes; // of the rows that are folded away, if any are
  matrix[n_axes, 3] rest;
  matrix[n_axes, P] rest_beta;
  matrix[P, 6] prior;
  // The posterior's mode and a root of its covariance. They change the speed, not the answer.
  vector[P] beta_mode;
  matrix[P, P] whitening;
  int<lower=0> n_tails; // of coefficients under separation
  matrix[n_tails, 2 * P + 1] tails;
}
parameters {
  vector[P] z; // close to standard normal, and one to one with beta
}
model {
  vector[P] b = z;
  if (n_tails > 0) {
    b = lengthened_lp(z, tails);
  }
  vector[P] beta = beta_mode + whitening * b;
  vector[N] eta = known + X * beta;
  
  beta ~ normal_t_or_laplace(prior);
  y ~ bernoulli_probit_rows(eta, weight);
  if (n_axes > 0) {
    target += folded_rows(rest_beta * beta, rest);
  }
}
