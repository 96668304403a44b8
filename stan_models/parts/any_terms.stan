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
  int<lower=0> n_shrunk;
  array[n_shrunk] int shrunk; // those under a horseshoe
  // Scales: that of the family's spread if it has no formula, the sds of the terms, and then the
  // global and slab scales of horseshoes.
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
  
  // The columns of X and X2 multiply coefficients, or some of the first effects.
  int<lower=0, upper=Q> n_dense;
  int<lower=0> n_reads;
  array[n_reads] int reads;
  // The mean's predictor. Z is a sparse N by Q matrix.
  int<lower=0> X_width;
  matrix[N, X_width] X;
  vector[N] known; // the offset
  int<lower=0> Z_size;
  vector[Z_size] Z;
  array[Z_size] int Z_column;
  array[N + 1] int Z_start;
  // R further predictors have N rows. The rest have one row: a power of the first scale, and
  // then the last coefficients as they are.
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
  int<lower=0> n_axes; // of the rows that are folded away, if any are
  matrix[n_axes, 3] rest;
  matrix[n_axes, P] rest_beta;
  matrix[n_axes, S] rest_scale;
  matrix[n_axes, Q] rest_u;
  // A Gaussian's sum of squares, as a sparse quadratic in the coefficients and effects. It is exact.
  int<lower=0> squares_size;
  vector[squares_size] squares;
  array[squares_size] int squares_column;
  array[squares_size > 0 ? P + Q + 1 : 1] int squares_start;
  matrix[squares_size > 0 ? P + Q : 0, 2] squares_about; // its centre, and its slope there
  
  // The posterior's approximate shape. It changes the speed, not the answer. The hyperparameters
  // are L directions of the coefficients, the log scales, then unconstrained correlations.
  int<lower=0> L;
  int<lower=L + S> H;
  vector[H] hyper_mode;
  matrix[H, H] hyper_whitening;
  vector[H] stretch;
  vector[P] beta_mode;
  matrix[P, P - L - n_shrunk] whitening;
  matrix[P, L] lift;
  matrix[P - L, H] drift;
  vector[H] bow; // below 1, the drift levels off as a scale falls to zero
  matrix[P - L, H] share;
  int<lower=0> n_bends;
  vector[n_bends] is_gap; // between cuts
  matrix[n_bends, P - L] bend_shares;
  matrix[P, n_bends] bend_spread;
  int<lower=0> n_tails;
  matrix[n_tails, 2 * (P - L) + 1] tails;
  int<lower=0> n_funnels; // among z and the first of e
  matrix[P - L + n_dense, n_funnels] funnel_axes;
  matrix[n_funnels, P - L + n_dense] funnel_weights;
  vector[n_funnels] funnel_share;
  vector[n_funnels] funnel_pull;
  
  // What the data say of each effect, to second order about the mode.
  matrix[Q, max(append_array({0}, n_columns))] information;
  vector[K] information_slope; // how its log changes with the first hyperparameter
  vector[Q] pull_mode;
  matrix[Q, P - L] pull_map;
  matrix[Q, L] pull_lift;
  int<lower=0> C; // a sparse matrix for each term, which links it to those before it
  vector[C] coupling;
  array[C] int coupling_column;
  array[Q + K] int link_start;
  
  // From the hyperparameters to the log scales of each shrunk coefficient, and its own shape.
  matrix[n_shrunk, H] to_global;
  matrix[n_shrunk, H] to_slab;
  matrix[n_shrunk, H] to_information;
  matrix[n_shrunk, H] local_drift;
  matrix[n_shrunk, 5] shrunk_shape;
  int<lower=0> carry_size; // a sparse P by n_shrunk matrix: how all coefficients follow those
  vector[carry_size] carry;
  array[carry_size] int carry_column;
  array[P + 1] int carry_start;
}
transformed data {
  matrix[n_funnels, P - L + n_dense] along_funnels = funnel_axes';
}
parameters {
  // Close to standard normal, and one to one with the coefficients, hyperparameters and effects.
  vector[P - L] z;
  vector[H] t;
  vector[Q + n_shrunk] e; // ends with the horseshoes' local scales
}
transformed parameters {
  vector[H] shift = hyper_whitening * stretched(t, stretch);
  jacobian += dot_product(scale_power, shift[L + 1 : L + S]); // which the optimizer leaves out
}
model {
  vector[H] hyper = hyper_mode + shift;
  vector[S] log_scale = hyper[L + 1 : L + S];
  vector[P - L + Q] x = rep_vector(0, P - L + Q);
  x[1 : P - L] = z;
  if (n_tails > 0) {
    x[1 : P - L] = lengthened_lp(z, tails);
  }
  x[P - L + 1 : P - L + Q] = head(e, Q);
  if (n_funnels > 0) {
    vector[P - L + n_dense] leading = head(x, P - L + n_dense);
    vector[n_funnels] along = along_funnels * leading;
    vector[n_funnels] growth = expm1(funnel_weights * leading);
    x[1 : P - L + n_dense] = leading
                             + funnel_axes * funnels_lp(along, growth, funnel_share, funnel_pull);
  }
  vector[P - L] b = head(x, P - L);
  if (H > 0) {
    target += log_stretch(t, stretch);
    vector[P - L] standard = b;
    b = whitened_lp(standard, shift, drift, share);
    if (min(bow) < 1) {
      b += drift * (log(1 - bow + bow .* exp(2 * shift)) ./ (2 * bow) - shift);
    }
    vector[S] scale = exp(scale_power .* log_scale);
    scale ~ normal_t_or_laplace(scale_prior);
    target += dot_product(scale_rise, log_scale);
  }
  vector[P] beta = beta_mode + whitening * head(b, cols(whitening));
  vector[n_shrunk] shrinkage = rep_vector(0, n_shrunk);
  if (n_shrunk > 0) {
    vector[n_shrunk] log_local = shrunk_shape[ : , 1] + shrunk_shape[ : , 2] .* tail(e, n_shrunk)
                                 + local_drift * shift;
    shrinkage = horseshoe_precision_lp(log_local, to_global * hyper, to_slab * hyper);
    vector[n_shrunk] evidence = exp(to_information * shift);
    vector[n_shrunk] moved = shrunk_lp(tail(z, n_shrunk), shrinkage, evidence, shrunk_shape);
    b[P - L - n_shrunk + 1 : P - L] = moved;
    beta += csr_matrix_times_vector(P, n_shrunk, carry, carry_column, carry_start, moved);
  }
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
  if (n_shrunk > 0) {
    vector[n_shrunk] standardised = under_prior[shrunk] ./ prior[shrunk, 6];
    standardised ~ normal_by_precision(shrinkage);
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
    int first_sd = L + (spread_power != 0) + 1;
    int linked = 0;
    int first_correlation = L + S + 1;
    for (k in 1 : K) {
      int J = n_groups[k];
      int q = n_columns[k];
      int pairs = (q * (q - 1)) %/% 2;
      int last = first + J * q - 1;
      array[q, q] real precision = term_precision_lp(segment(h, first_sd, q),
                                     h[first_correlation : first_correlation + pairs - 1],
                                     lkj_shape[k], J);
      vector[1] information_scale = exp(information_slope[k] * head(shift, 1));
      vector[J * q] own_pull = pull[first : last];
      int links = link_start[last + k] - 1;
      if (links > 0) {
        own_pull -= csr_matrix_times_vector(J * q, Q, segment(coupling, linked + 1, links),
                      segment(coupling_column, linked + 1, links),
                      link_start[first + k - 1 : last + k], u);
        linked += links;
      }
      vector[J * q] own = effects_lp(segment(x, P - L + first, J * q),
                                     sum(information_scale) * own_pull,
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
    vector[P + n_dense] both = rep_vector(0, P + n_dense);
    both[1 : P] = beta;
    if (n_dense > 0) {
      both[P + 1 : P + n_dense] = head(u, n_dense);
    }
    vector[n_reads] slopes = both[reads];
    vector[N] eta = known;
    if (X_width > 0) {
      eta += X * head(slopes, X_width);
    }
    if (Z_size > 0) {
      eta += csr_matrix_times_vector(N, Q, Z, Z_column, Z_start, u);
    }
    vector[F] further = known2;
    int used = X_width;
    for (r in 1 : R) {
      if (X2_width[r] > 0) {
        further[(r - 1) * N + 1 : r * N] += X2[(r - 1) * N + 1 : r * N, 1 : X2_width[r]]
                                            * segment(slopes, used + 1, X2_width[r]);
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
  if (squares_size > 0) {
    vector[P + Q] move = rep_vector(0, P + Q);
    move[1 : P] = beta;
    move[P + 1 : P + Q] = u;
    move -= squares_about[ : , 1];
    vector[P + Q] image = csr_matrix_times_vector(P + Q, P + Q, squares, squares_column,
                            squares_start, move);
    real excess = dot_product(move, image + squares_about[ : , 2]);
    target += -excess * sum(exp(-2 * head(log_scale, 1))) / 2;
  }
  if (n_axes > 0) {
    vector[n_axes] along = rest_beta * beta;
    if (S > 0) {
      along += rest_scale * log_scale;
    }
    if (Q > 0) {
      along += rest_u * u;
    }
    target += folded_rows(along, rest);
  }
}
