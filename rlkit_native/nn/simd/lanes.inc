// Operations across the lanes of vectors. Included by table.inc.

// Interleaving the two halves of a square, log2(kLanes) times over, transposes it.
RLKIT_INLINE void transpose_square(Vec (&square)[kLanes]) {
  RLKIT_UNROLL
  for (int mixed = 1; mixed < kLanes; mixed *= 2) {
    Vec next[kLanes];
    RLKIT_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const Vec a = square[i / 2], b = square[i / 2 + kLanes / 2];
      next[i] = i % 2 ? zip_high(a, b) : zip_low(a, b);
    }
    RLKIT_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// Lane i of the result is the sum of the lanes of vectors[i]. Overwrites `vectors`.
template <int kCount = kLanes>
RLKIT_INLINE Vec sum_each(Vec (&vectors)[kLanes]) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    RLKIT_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      const Vec a = vectors[i], b = vectors[i + kCount / 2];
      vectors[i] = zip_low(a, b) + zip_high(a, b);
    }
    return sum_each<kCount / 2>(vectors);
  }
}

RLKIT_INLINE void transpose_block(const float* from, Index from_step, Index rows, Index columns,
                                  float* to, Index to_step, Index width) {
  Vec square[kLanes];
  RLKIT_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    square[i] = i < rows ? load_up_to(from + i * from_step, columns) : splat(0);
  }
  transpose_square(square);
  RLKIT_UNROLL
  for (int j = 0; j < kLanes; ++j) {
    if (j < columns) store_up_to(to + j * to_step, square[j], width);
  }
}

void transpose(const float* from, Index from_step, Index rows, Index columns, float* to,
               Index to_step, Index width) {
  for (Index j = 0; j < columns; j += kLanes) {
    for (Index i = 0; i < width; i += kLanes) {
      const float* source = from + (i < rows ? i * from_step + j : 0);
      float* target = to + j * to_step + i;
      if (i + kLanes <= rows && j + kLanes <= columns) {
        transpose_block(source, from_step, kLanes, kLanes, target, to_step, kLanes);
      } else {
        transpose_block(source, from_step, rows - i, columns - j, target, to_step, width - i);
      }
    }
  }
}
