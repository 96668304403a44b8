// version: 1
// A generalized linear model of any family, with any prior:
//   y ~ family(inverse_link(design * beta + offset), scale).
// Stan samples z and t, whose posterior is close to standard normal. They map one to one onto
// the whitened coefficients b and, where the family has one, the log scale.
functions {
  #include functions/binary.stanfunctions
  #include functions/families.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/coefficients.stanfunctions
}
data {
  int<lower=0> N;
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
  int<lower=0, upper=1> H; // whether the family has a scale
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  matrix[P, H] drift;
  matrix[P, H] share;
  matrix[H, 6] scale_prior;
  vector[H] scale_power; // the prior is on scale^scale_power
}
parameters {
  vector[P] z;
  vector[H] t;
}
transformed parameters {
  vector[H] shift = hyper_whitening * t;
  vector[P] spread = coefficient_spread(shift, share);
  jacobian += sum(log(spread)) + dot_product(scale_power, shift);
}
model {
  vector[H] log_scale = hyper_mode + shift;
  real scale = exp(sum(log_scale));
  vector[P] b = drift * shift + spread .* z;
  vector[P] standardised = prior_mode + prior_map * b;
  target += log_prior(standardised, prior_shape);
  target += positive_log_prior(scale_power .* log_scale, scale_prior);
  vector[N] eta = eta_mode + X * b;
  target += log_likelihood(family, eta, scale, y, weight, tally);
}

