// version: 3
// Logistic regression with random intercepts u, for H grouping factors that are crossed or nested.
functions {
  #include functions/coordinates.stanfunctions
  #include functions/folding.stanfunctions
  #include functions/priors.stanfunctions
  #include functions/separation.stanfunctions
  
  // The log-likelihood of rows with log odds u[group] - minus, less a part that is linear in
  // those. Each pass over the rows waits on memory, and this form takes the fewest. It has vector
  // instructions for as long as a `bound` on the log odds shows that nothing can overflow.
  real curved_part_lpdf(data vector weight, vector minus, vector u, data array[,] int group,
                        real bound) {
    real total;
    if (bound < 700) {
      vector[rows(u)] factor = exp(u);
      vector[rows(weight)] odds = factor[group[1]];
      for (h in 2 : size(group)) {
        odds = odds .* factor[group[h]];
      }
      total = dot_product(weight, log(exp(minus) + odds));
    } else {
      vector[rows(weight)] eta = -minus;
      for (h in 1 : size(group)) {
        eta += u[group[h]];
      }
      total = dot_product(weight, log1p_exp(eta) + minus);
    }
    return -total;
  }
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
  array[N * H] int Z_column; // the groups of each row in turn
  int<lower=0> n_axes; // of the rows that are folded away, if any are
  matrix[n_axes, 3] rest;
  matrix[n_axes, P] rest_beta;
  matrix[n_axes, Q] rest_u;
  
  // The posterior's approximate shape, as in glm.stan. It changes the speed, not the answer.
  vector[P] beta_mode;
  matrix[P, P] whitening;
  int<lower=0> n_tails;
  matrix[n_tails, 2 * P + 1] tails;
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
  matrix[Q, H] in_factor = rep_matrix(0, Q, H);
  for (q in 1 : Q) {
    in_factor[q, factor_of[q]] = 1;
  }
  vector[H] n_groups = columns_dot_self(in_factor)';
  array[H, N] int group;
  vector[Q] events = rep_vector(0, Q);
  for (n in 1 : N) {
    for (h in 1 : H) {
      group[h, n] = Z_column[(n - 1) * H + h];
      events[group[h, n]] += weight[n] * y[n];
    }
  }
  vector[P] failures = X' * (weight .* (1 - y));
  real known_failures = dot_product(known, weight .* (1 - y));
  real known_reach = max(append_row(0, abs(known)));
  vector[P] reach;
  for (p in 1 : P) {
    reach[p] = max(append_row(0, abs(X[ : , p])));
  }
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
  vector[P] standard = z;
  if (n_tails > 0) {
    standard = lengthened_lp(z, tails);
  }
  vector[P] b = whitened_lp(standard, shift, drift, share);
  vector[P] beta = beta_mode + whitening * b;
  vector[H] log_sd = hyper_mode + shift;
  vector[H] sd = positive_lp(log_sd);
  vector[Q] precision = in_factor * inv(square(sd));
  vector[Q] u = intercepts_lp(e, precision, pull_mode - pull_map * b, u_information, coupling,
                              coupling_column, coupling_start, H - 1);
  
  beta ~ normal_t_or_laplace(prior);
  sd ~ normal_t_or_laplace(scale_prior);
  target += -dot_product(precision, square(u)) / 2 - dot_product(n_groups, log_sd); // u is normal
  if (N > 0) {
    vector[N] minus = X * -beta;
    if (known_reach > 0) {
      minus -= known;
    }
    real bound = known_reach + dot_product(reach, abs(beta)) + H * dot_self(square(u)) ^ 0.25;
    weight ~ curved_part(minus, u, group, bound);
    target += dot_product(events, u) - dot_product(failures, beta) - known_failures;
  }
  if (n_axes > 0) {
    target += folded_rows(rest_beta * beta + rest_u * u, rest);
  }
}
