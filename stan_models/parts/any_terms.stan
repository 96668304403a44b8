// A model with any terms. Each of the family's parameters has a linear predictor: `eta` is the
// mean's, and `further` holds the others end to end.
data {
  int<lower=1> family;
  int<lower=0> wrapper; // for zeros or censoring
  int<lower=0> N; // zero for the prior alone
  vector[N] y; // the mean response of the observations in the row
  vector<lower=0>[N] weight; // and their number
  vector[N] extra;
  int<lower=0, upper=N> apart; // the last rows, which are of another kind
  int<lower=0> T;
  matrix[T, 2] tally;
  array[T] int cell;
  
  // Coefficients, in the basis where their priors are independent.
  int<lower=1> P;
  matrix[P, 6] prior;
  int<lower=0> G;
  array[G] int skewed; // those whose prior is a beta or a gamma behind a link
  matrix[G, 3] skew;
  int<lower=0> n_shared;
  array[n_shared] int shared; // those with one multivariate t prior
  int<lower=0, upper=1> is_tied; // whether the priors are on combinations across terms
  matrix[is_tied * P, is_tied * P] ties;
  // Scales: that of the family's spread if it has no formula, then the sds of the terms.
  int<lower=0> S;
  matrix[S, 6] scale_prior;
  vector[S] scale_power; // each prior is on scale^scale_power
  vector[S] scale_rise; // and a gamma has this further power of the scale
  // K terms of random effects, Q in all.
  int<lower=0> K;
  array[K] int<lower=1> n_groups;
  array[K] int<lower=1> n_columns;
  vector<lower=0>[K] lkj_shape;
  int<lower=0> Q;
  
  // The mean's predictor reads the first coefficients. Z is a sparse N by Q matrix.
  int<lower=0> X_width;
  matrix[N, X_width] X;
  vector[N] known; // the offset
  int<lower=0> Z_size;
  vector[Z_size] Z;
  array[Z_size] int Z_column;
  array[N + 1] int Z_start;
  // R further predictors have N rows, and read the next coefficients. The rest have one row: a
  // power of the first scale, and then the last coefficients as they are.
  int<lower=0> F;
  int<lower=0> R;
  array[R] int<lower=0> X2_width;
  matrix[R * N, max(append_array({0}, X2_width))] X2;
  real spread_power;
  int<lower=0> n_scalars;
  int<lower=0> n_further;
  array[n_further, 2] int ends; // of each parameter within them, in the family's order
  vector[F] known2;
  int<lower=0> Z2_size;
  vector[Z2_size] Z2;
  array[Z2_size] int Z2_column;
  array[F + 1] int Z2_start;
  
  // The posterior's approximate shape. It changes the speed, not the answer. The hyperparameters
  // are L directions of the coefficients, the log scales, then unconstrained correlations.
  int<lower=0> L;
  int<lower=L + S> H;
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  vector[H] stretch;
  vector[P] beta_mode;
  matrix[P, P - L] whitening;
  matrix[P, L] lift;
  matrix[P - L, H] drift;
  vector[H] bow; // below 1, the drift levels off as a scale falls to zero
  matrix[P - L, H] share;
  int<lower=0> n_bends;
  vector[n_bends] is_gap; // between cuts
  matrix[n_bends, P - L] bend_shares;
  matrix[P, n_bends] bend_spread;
  
  // What the data say of each effect, to second order about the mode.
  matrix[Q, max(append_array({0}, n_columns))] information;
  vector[K] information_slope; // how its log changes with the first hyperparameter
  vector[Q] pull_mode;
  matrix[Q, P - L] pull_map;
  matrix[Q, L] pull_lift;
  int<lower=0> C; // a sparse Q by Q matrix that links each term to the coarser ones
  vector[C] coupling;
  array[C] int coupling_column;
  array[Q + 1] int coupling_start;
}
parameters {
  // Close to standard normal, and one to one with the coefficients, hyperparameters and effects.
  vector[P - L] z;
  vector[H] t;
  vector[Q] e;
}
transformed parameters {
  vector[H] shift = hyper_whitening * stretched(t, stretch);
  jacobian += dot_product(scale_power, shift[L + 1 : L + S]); // which the optimizer leaves out
}
model {
  vector[H] hyper = hyper_mode + shift;
  vector[S] log_scale = hyper[L + 1 : L + S];
  vector[P - L] b = z;
  if (H > 0) {
    target += log_stretch(t, stretch);
    b = whitened_lp(z, shift, drift, share);
    if (min(bow) < 1) {
      b += drift * (log(1 - bow + bow .* exp(2 * shift)) ./ (2 * bow) - shift);
    }
    vector[S] scale = exp(scale_power .* log_scale);
    scale ~ normal_t_or_laplace(scale_prior);
    target += dot_product(scale_rise, log_scale);
  }
  vector[P] beta = beta_mode + whitening * b;
  if (L > 0) {
    beta += lift * head(shift, L);
  }
  if (n_bends > 0) {
    beta += bends_lp(b, bend_shares, bend_spread, is_gap);
  }
  vector[P] under_prior = beta;
  if (is_tied) {
    under_prior = ties * beta;
  }
  under_prior ~ normal_t_or_laplace(prior);
  if (n_shared > 0) {
    under_prior[shared] ~ shared_t(prior[shared]);
  }
  if (G > 0) {
    under_prior[skewed] ~ beta_or_gamma(prior[skewed], skew);
  }
  
  vector[Q] u = rep_vector(0, Q);
  if (K > 0) {
    // Copied out through slices: indexing one element would move every vector to a slower layout.
    array[H] real h;
    for (i in 1 : H) {
      h[i] = sum(hyper[i : i]);
    }
    vector[Q] pull = pull_mode - pull_map * b;
    if (L > 0) {
      pull -= pull_lift * head(shift, L);
    }
    int first = 1;
    int first_sd = L + S - sum(n_columns) + 1;
    int first_correlation = L + S + 1;
    for (k in 1 : K) {
      int J = n_groups[k];
      int q = n_columns[k];
      int pairs = choose(q, 2);
      int last = first + J * q - 1;
      array[q, q] real precision = term_precision_lp(segment(h, first_sd, q),
                                     h[first_correlation : first_correlation + pairs - 1],
                                     lkj_shape[k]);
      vector[1] information_scale = exp(information_slope[k] * head(shift, 1));
      vector[J * q] own_pull = pull[first : last];
      if (k > 1 && C > 0) {
        own_pull -= csr_matrix_times_vector(Q, Q, coupling, coupling_column, coupling_start, u)[first : last];
      }
      vector[J * q] own = effects_lp(e[first : last], sum(information_scale) * own_pull,
                                     information[first : last, 1 : q], information_scale,
                                     precision, J, q);
      own ~ multi_normal_by_group(precision, J, q);
      u[first : last] = own;
      first = last + 1;
      first_sd += q;
      first_correlation += pairs;
    }
  }
  
  if (N > 0) {
    vector[N] eta = known;
    if (X_width > 0) {
      eta += X * head(beta, X_width);
    }
    if (Z_size > 0) {
      eta += csr_matrix_times_vector(N, Q, Z, Z_column, Z_start, u);
    }
    vector[F] further = known2;
    int used = X_width;
    for (r in 1 : R) {
      if (X2_width[r] > 0) {
        further[(r - 1) * N + 1 : r * N] += X2[(r - 1) * N + 1 : r * N, 1 : X2_width[r]]
                                            * segment(beta, used + 1, X2_width[r]);
        used += X2_width[r];
      }
    }
    if (spread_power != 0) {
      further[R * N + 1 : R * N + 1] = spread_power * head(log_scale, 1);
    }
    if (n_scalars > 0) {
      further[F - n_scalars + 1 : F] = tail(beta, n_scalars);
    }
    if (Z2_size > 0) {
      further += csr_matrix_times_vector(F, Q, Z2, Z2_column, Z2_start, u);
    }
    y ~ any_family(family, wrapper, eta, further, ends, weight, extra, apart, tally, cell);
  }
}
