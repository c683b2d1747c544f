// Matrix products. Included by table.inc.
//
// Most work is done by tiles of outer products: scalars of one operand, which may have any
// strides, times vectors of the other, which is in strips. Weights are always the scalars, so they
// are read where they lie and never packed. Single rows and thin gradients use dot products.

constexpr int kTileRows = 6;

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Covers [start, end) with calls of body(Constant<count>, position): kCount items at a time, then
// fewer. An item is kUnit positions long.
template <int kCount, int kUnit, class Body>
RLKIT_INLINE void cover(Index start, Index end, Body body) {
  for (; start + (kCount - 1) * kUnit < end; start += kCount * kUnit) {
    body(Constant<kCount>{}, start);
  }
  if constexpr (kCount > 1) cover<(kCount > 2 ? kCount - 2 : 1), kUnit>(start, end, body);
}

// The offset of row `row` of a batch in strips.
constexpr Index strip_offset(Index row, Index pitch) { return row / kStrip * pitch + row % kStrip; }

// sums[r][v] += the sum over k < depth of scalars[r, k] * (vector v of feature k).
template <int kRows, int kVectors>
RLKIT_INLINE void accumulate(Vec (&sums)[kRows][kVectors], const float* scalars, Index row_step,
                             Index depth_step, const float* vectors, Index pitch, Index depth) {
  for (Index k = 0; k < depth; ++k, scalars += depth_step, vectors += kStrip) {
    Vec loaded[kVectors];
    RLKIT_UNROLL
    for (int v = 0; v < kVectors; ++v) loaded[v] = load(vectors + strip_offset(v * kLanes, pitch));
    RLKIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec scalar = splat(scalars[r * row_step]);
      RLKIT_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = mul_add(scalar, loaded[v], sums[r][v]);
    }
  }
}

// `finish` takes a vector of results and its offset in `out`.
template <int kRows, int kVectors, class Function>
RLKIT_INLINE void affine_tile(const Strided& matrix, const float* bias, Index first,
                              const float* in, float* out, Index row, Index pitch,
                              Function finish) {
  const Index start = strip_offset(row, pitch);
  Vec sums[kRows][kVectors];
  RLKIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RLKIT_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(bias ? bias[first + r] : 0.0f);
  }
  accumulate(sums, matrix.data + first * matrix.row_step, matrix.row_step, matrix.column_step,
             in + start, pitch, matrix.columns);
  RLKIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RLKIT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Index at = start + (first + r) * kStrip + strip_offset(v * kLanes, pitch);
      store(out + at, finish(sums[r][v], at));
    }
  }
}

template <class Function>
void affine_tiles(const Strided& matrix, const float* bias, const float* in, float* out,
                  Index strips, Index pitch, Function finish) {
  cover<kTileVectors, kLanes>(0, strips * kStrip, [&]<int kVectors>(Constant<kVectors>, Index row) {
    cover<kTileRows, 1>(0, matrix.rows, [&]<int kRows>(Constant<kRows>, Index first) {
      affine_tile<kRows, kVectors>(matrix, bias, first, in, out, row, pitch, finish);
    });
  });
}

void affine(const Strided& matrix, const float* bias, const float* in, float* out, Index strips,
            Index pitch, const Finish& finish) {
  const auto tiles = [&](auto last) { affine_tiles(matrix, bias, in, out, strips, pitch, last); };
  const float* y = finish.activated;
  const bool relu = finish.activation == Activation::kRelu;
  if (finish.kind == Finish::kNothing) {
    tiles([](Vec x, Index) RLKIT_INLINE_LAMBDA { return x; });
  } else if (finish.kind == Finish::kActivate && relu) {
    tiles([](Vec x, Index) RLKIT_INLINE_LAMBDA { return relu_of(x); });
  } else if (finish.kind == Finish::kActivate) {
    tiles([](Vec x, Index) RLKIT_INLINE_LAMBDA { return tanh_of(x); });
  } else if (relu) {
    tiles([=](Vec d, Index at) RLKIT_INLINE_LAMBDA { return gated(d, load(y + at)); });
  } else {
    tiles([=](Vec d, Index at) RLKIT_INLINE_LAMBDA { return d * tanh_slope(load(y + at)); });
  }
}

// Lane j of the result is the dot product of `row` with row j of `weight`, for j < count.
RLKIT_INLINE Vec row_dots(const float* weight, Index count, const float* row, Index length) {
  constexpr int kTogether = kLanes < 8 ? kLanes : 8;  // more would run out of address registers
  Vec sums[kLanes] = {};
  RLKIT_UNROLL
  for (int first = 0; first < kLanes; first += kTogether) {
    const auto add = [&](Index k, Index n) RLKIT_INLINE_LAMBDA {
      const Vec x = load_up_to(row + k, n);
      RLKIT_UNROLL
      for (int j = first; j < first + kTogether; ++j) {
        if (j < count) sums[j] = mul_add(load_up_to(weight + j * length + k, n), x, sums[j]);
      }
    };
    each_vector(length, add);
  }
  return sum_each(sums);
}

void affine_row(const float* weight, const float* bias, Index outputs, Index inputs,
                const float* in, float* out) {
  each_vector(outputs, [=](Index o, Index n) RLKIT_INLINE_LAMBDA {
    store_up_to(out + o, row_dots(weight + o * inputs, n, in, inputs) + load_up_to(bias + o, n), n);
  });
}

// Lane j of the result is the sum over the batch of feature j of `many`, for j < count, times the
// single feature `one`.
RLKIT_INLINE Vec batch_dots(const float* many, Index count, Index pitch, const float* one,
                            Index one_pitch, Index strips) {
  Vec sums[kLanes] = {};
  for (Index s = 0; s < strips; ++s, many += pitch, one += one_pitch) {
    for (Index row = 0; row < kStrip; row += kLanes) {
      const Vec x = load(one + row);
      RLKIT_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        if (j < count) sums[j] = mul_add(load(many + j * kStrip + row), x, sums[j]);
      }
    }
  }
  return sum_each(sums);
}

// out[j * wide_step + k * thin_step] += the sum over the batch of wide[j] * thin[k].
void thin_product(const float* wide, Index wide_count, Index wide_pitch, const float* thin,
                  Index thin_count, Index thin_pitch, Index strips, float* out, Index wide_step,
                  Index thin_step) {
  each_vector(wide_count, [=](Index j, Index n) RLKIT_INLINE_LAMBDA {
    for (Index k = 0; k < thin_count; ++k) {
      float dots[kLanes];
      store(dots,
            batch_dots(wide + j * kStrip, n, wide_pitch, thin + k * kStrip, thin_pitch, strips));
      for (Index lane = 0; lane < n; ++lane) {
        out[(j + lane) * wide_step + k * thin_step] += dots[lane];
      }
    }
  });
}

void bias_gradient(const float* delta, Index outputs, Index strips, Index pitch, float* gradient) {
  float ones[kStrip];
  for (float& one : ones) one = 1;
  thin_product(delta, outputs, pitch, ones, 1, 0, strips, gradient, 1, 0);
}

// The inputs, transposed: a strip holds kStrip features, and the batch is the depth.
constexpr Index kTransposedPitch = (kGradientStrips * kStrip + 1) * kStrip;

template <int kRows, int kVectors>
void gradient_tile(const float* delta, Index strips, Index pitch, const float* transposed,
                   Index inputs, float* gradient, Index step) {
  Vec sums[kRows][kVectors] = {};
  for (Index s = 0; s < strips; ++s) {
    accumulate(sums, delta + s * pitch, kStrip, 1, transposed + s * kStrip * kStrip,
               kTransposedPitch, kStrip);
  }
  RLKIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RLKIT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* at = gradient + r * step + v * kLanes;
      const Index n = v + 1 < kVectors ? kLanes : inputs - v * kLanes;
      store_up_to(at, load_up_to(at, n) + sums[r][v], n);
    }
  }
}

void weight_gradient(const float* delta, Index outputs, const float* in, Index inputs, Index strips,
                     Index pitch, float* gradient, Index step) {
  // A thin layer would leave most lanes of a tile empty, or not repay the transposition.
  if (inputs <= kLanes / 2) {
    return thin_product(delta, outputs, pitch, in, inputs, pitch, strips, gradient, step, 1);
  }
  if (outputs <= 4) {
    return thin_product(in, inputs, pitch, delta, outputs, pitch, strips, gradient, 1, step);
  }
  alignas(64) float transposed[kGradientInputs / kStrip * kTransposedPitch];
  for (Index s = 0; s < strips; ++s) {
    for (Index i = 0; i < inputs; i += kStrip) {
      transpose(in + s * pitch + i * kStrip, kStrip, lesser(kStrip, inputs - i), kStrip,
                transposed + strip_offset(i, kTransposedPitch) + s * kStrip * kStrip, kStrip,
                kStrip);
    }
  }
  cover<kTileVectors, kLanes>(0, inputs, [&]<int kVectors>(Constant<kVectors>, Index i) {
    cover<kTileRows, 1>(0, outputs, [&]<int kRows>(Constant<kRows>, Index o) {
      gradient_tile<kRows, kVectors>(delta + o * kStrip, strips, pitch,
                                     transposed + strip_offset(i, kTransposedPitch), inputs - i,
                                     gradient + o * step + i, step);
    });
  });
}
