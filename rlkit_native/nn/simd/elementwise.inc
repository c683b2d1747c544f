// Activations, exp and the optimiser's passes. Included by table.inc.

// Calls body(offset, count) for each vector of an array. Only the last count can be short.
template <class Body>
RLKIT_INLINE void each_vector(Index size, Body body) {
  Index i = 0;
  for (; i + kLanes <= size; i += kLanes) body(i, kLanes);
  if (i < size) body(i, size - i);
}

template <class Function>
RLKIT_INLINE void map(float* values, Index size, Function function) {
  each_vector(size, [=](Index i, Index n) {
    store_up_to(values + i, function(load_up_to(values + i, n)), n);
  });
}

// Adding this rounds a small number to an integer n and leaves n + 127 in the low bits, which
// `shift_to_exponent` turns into 2^n.
constexpr float kRounder = 0x1.8p23f + 127;
constexpr double kLn2 = 0.6931471805599453;

// e^(scale * r) - 1 by Taylor's series, for |scale * r| <= ln(2) / 2.
template <int kScale>
RLKIT_INLINE Vec expm1_near_zero(Vec r) {
  constexpr float c1 = kScale, c2 = c1 * kScale / 2, c3 = c2 * kScale / 3, c4 = c3 * kScale / 4,
                  c5 = c4 * kScale / 5, c6 = c5 * kScale / 6;
  Vec sum = mul_add(splat(c6), r, splat(c5));
  sum = mul_add(sum, r, splat(c4));
  sum = mul_add(sum, r, splat(c3));
  sum = mul_add(sum, r, splat(c2));
  return mul_add(sum, r, splat(c1)) * r;
}

// tanh(x) = m / (m + 2) with m = e^2x - 1, which keeps its relative accuracy near zero.
RLKIT_INLINE Vec tanh_of(Vec x) {
  x = at_most(at_least(x, splat(-10)), splat(10));
  const Vec rounded = mul_add(x, splat(float(2 / kLn2)), splat(kRounder));
  const Vec r = mul_add(rounded - splat(kRounder), splat(float(-kLn2 / 2)), x);
  const Vec power = shift_to_exponent(rounded);
  const Vec m = mul_add(power, expm1_near_zero<2>(r), power - splat(1));
  return m / (m + splat(2));
}

// The slope of tanh where its value is y.
RLKIT_INLINE Vec tanh_slope(Vec y) { return splat(1) - y * y; }

RLKIT_INLINE Vec relu_of(Vec x) { return at_least(x, splat(0)); }

// e^x = 2^n e^r. The power is applied in two halves, so that it overflows and underflows properly.
RLKIT_INLINE Vec exp_of(Vec x) {
  constexpr float kLn2High = 710.0f / 1024;  // so few bits that n times it is exact
  x = at_most(at_least(x, splat(-110)), splat(90));
  const Vec rounder = splat(kRounder);
  const Vec n = mul_add(x, splat(float(1 / kLn2)), rounder) - rounder;
  const Vec r = mul_add(n, splat(float(kLn2High - kLn2)), mul_add(n, splat(-kLn2High), x));
  const Vec half = mul_add(n, splat(0.5f), rounder);
  const Vec rest = n - (half - rounder) + rounder;
  return (expm1_near_zero<1>(r) + splat(1)) * shift_to_exponent(half) * shift_to_exponent(rest);
}

void exponentiate(float* values, Index size) {
  map(values, size, [](Vec x) { return exp_of(x); });
}

void activate(Activation activation, float* values, Index size) {
  if (activation == Activation::kRelu) {
    map(values, size, [](Vec x) { return relu_of(x); });
  } else {
    map(values, size, [](Vec x) { return tanh_of(x); });
  }
}

void activate_backward(Activation activation, const float* activated, float* delta, Index size) {
  for (Index i = 0; i < size; i += kLanes) {
    const Vec y = load(activated + i), d = load(delta + i);
    store(delta + i, activation == Activation::kRelu ? gated(d, y) : d * tanh_slope(y));
  }
}

// Short runs are summed in float32 and their totals in float64.
double sum_of_squares(const float* values, Index size) {
  constexpr int kChains = 4;
  constexpr Index kStep = kChains * kLanes, kRun = 32 * kStep;
  double total = 0;
  for (Index start = 0; start < size; start += kRun) {
    const Index end = lesser(size, start + kRun);
    Vec sums[kChains] = {};
    for (Index i = start; i < end; i += kStep) {
      RLKIT_UNROLL
      for (int c = 0; c < kChains; ++c) {
        const Index at = i + c * kLanes;
        const Vec x = at < end ? load_up_to(values + at, end - at) : splat(0);
        sums[c] = mul_add(x, x, sums[c]);
      }
    }
    float lanes[kLanes];
    store(lanes, (sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (const float lane : lanes) total += lane;
  }
  return total;
}

void adam(const AdamStep& step, float* params, float* grads, float* mean, float* square,
          Index size) {
  each_vector(size, [=](Index i, Index n) {
    const Vec g = load_up_to(grads + i, n) * splat(step.grad_scale);
    Vec m = load_up_to(mean + i, n);
    m = mul_add(g - m, splat(step.mean_rate), m);
    const Vec v = mul_add(g * splat(step.square_rate), g,
                          load_up_to(square + i, n) * splat(step.square_keep));
    const Vec direction = m / mul_add(root(v), splat(step.root_scale), splat(step.eps));
    const Vec p = mul_add(direction, splat(-step.step_size), load_up_to(params + i, n));
    store_up_to(params + i, p, n);
    store_up_to(grads + i, splat(0), n);
    store_up_to(mean + i, m, n);
    store_up_to(square + i, v, n);
  });
}

void blend(float* target, const float* source, float rate, Index size) {
  each_vector(size, [=](Index i, Index n) {
    const Vec t = load_up_to(target + i, n);
    store_up_to(target + i, mul_add(load_up_to(source + i, n) - t, splat(rate), t), n);
  });
}
