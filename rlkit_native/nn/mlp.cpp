// Activations are held in strips (see simd.h). One strip has the input's features, then those of
// each layer in turn; the gradients at those features, the deltas, have the same layout. A group of
// strips goes through all the layers while it is in cache, and is one thread's task. The order of
// every sum depends only on the shapes, so the thread count never changes a result.
#include "nn/mlp.h"

#include <algorithm>
#include <utility>

#include "nn/cpu.h"
#include "nn/pool.h"

namespace rlkit::nn {
namespace {

constexpr Index kGroupStrips = 4;
constexpr Index kGroupRows = kGroupStrips * kStrip;
// A thread's groups in one stage of the backward pass: what one call of `weight_gradient` sums.
constexpr Index kStageGroups = kGradientStrips / kGroupStrips;
// With more weights, fetching their gradients again for each stage costs more than stages save.
constexpr Index kStagedWeights = 150'000;
// Up to this many rows, a strip would be mostly padding and rows go through one at a time.
constexpr Index kFewRows = 4;
// The most outputs in one task of a weight gradient.
constexpr Index kGradientOutputs = 256;
// Below this many multiply-adds, handing work to another core costs about as much as it saves.
constexpr Index kThreadedWork = 2'000'000;

Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// The floats in use in one strip.
Index strip_size(const Mlp& mlp) {
  Index features = mlp.inputs();
  for (const Layer& layer : mlp.layers) features += layer.outputs();
  return features * kStrip;
}

// An odd number of KiB, which spreads successive strips over the sets of the cache.
Index strip_pitch(const Mlp& mlp) { return (ceil_div(strip_size(mlp), 256) | 1) * 256; }

Index weight_count(const Mlp& mlp) {
  Index weights = 0;
  for (const Layer& layer : mlp.layers) weights += layer.weight.size();
  return weights;
}

int useful_threads(const Mlp& mlp, Index batch, int threads) {
  return weight_count(mlp) * batch >= kThreadedWork ? threads : 1;
}

bool is_activated(const Mlp& mlp, const Layer& layer) {
  return mlp.activate_last || &layer != &mlp.layers.back();
}

// Whether two layers share memory, so that threads could not add to their gradients at once.
bool is_tied(const Mlp& mlp) {
  for (auto a = mlp.layers.begin(); a != mlp.layers.end(); ++a) {
    for (auto b = mlp.layers.begin(); b != a; ++b) {
      if (a->weight.data == b->weight.data || a->bias == b->bias) return true;
    }
  }
  return false;
}

template <class T>
Rows<T> group_of(Rows<T> matrix, Index group) {
  const Index first = group * kGroupRows;
  return {matrix[first], std::min(kGroupRows, matrix.rows - first), matrix.columns};
}

// Rows that only fill up the last strip are zero. So are their deltas, and they add no gradient.
void to_strips(const Simd& ops, Matrix from, float* strips, Index pitch) {
  for (Index row = 0; row < from.rows; row += kStrip, strips += pitch) {
    ops.transpose(from[row], from.columns, std::min(kStrip, from.rows - row), from.columns, strips,
                  kStrip, kStrip);
  }
}

void from_strips(const Simd& ops, const float* strips, Index pitch, MutableMatrix to) {
  for (Index row = 0; row < to.rows; row += kStrip, strips += pitch) {
    ops.transpose(strips, kStrip, to.columns, std::min(kStrip, to.rows - row), to[row], to.columns,
                  to.columns);
  }
}

void forward_rows(const Simd& ops, const Mlp& mlp, Matrix x, MutableMatrix out) {
  const FlushDenormals flush;
  float* const hidden = scratch(strip_size(mlp) / kStrip);
  for (Index row = 0; row < x.rows; ++row) {
    const float* in = x[row];
    float* next = hidden;
    for (const Layer& layer : mlp.layers) {
      if (&layer == &mlp.layers.back()) next = out[row];
      ops.affine_row(layer.weight.data, layer.bias, layer.outputs(), layer.inputs(), in, next);
      if (is_activated(mlp, layer)) ops.activate(mlp.activation, next, layer.outputs());
      in = std::exchange(next, next + layer.outputs());
    }
  }
}

void forward_group(const Simd& ops, const Mlp& mlp, Matrix x, MutableMatrix out, float* values) {
  const Index strips = ceil_div(x.rows, kStrip), pitch = strip_pitch(mlp);
  to_strips(ops, x, values, pitch);
  for (const Layer& layer : mlp.layers) {
    const float* in = std::exchange(values, values + layer.inputs() * kStrip);
    const Strided weight{layer.weight.data, layer.outputs(), layer.inputs(), layer.inputs(), 1};
    const auto kind = is_activated(mlp, layer) ? Finish::kActivate : Finish::kNothing;
    ops.affine(weight, layer.bias, in, values, strips, pitch, {kind, mlp.activation, nullptr});
  }
  from_strips(ops, values, pitch, out);
}

// Leaves in `deltas` the gradient at each layer's output before its activation.
void backward_group(const Simd& ops, const Mlp& mlp, const float* values, Matrix d_out,
                    float* deltas, MutableMatrix d_x) {
  const Index strips = ceil_div(d_out.rows, kStrip), pitch = strip_pitch(mlp);
  Index at = strip_size(mlp) - mlp.outputs() * kStrip;
  to_strips(ops, d_out, deltas + at, pitch);
  for (Index s = 0; mlp.activate_last && s < strips; ++s) {
    ops.activate_backward(mlp.activation, values + at + s * pitch, deltas + at + s * pitch,
                          mlp.outputs() * kStrip);
  }
  for (Index l = std::ssize(mlp.layers) - 1; l >= (d_x.data ? 0 : 1); --l) {
    const Layer& layer = mlp.layers[l];
    const float* delta = deltas + std::exchange(at, at - layer.inputs() * kStrip);
    const Strided transposed{layer.weight.data, layer.inputs(), layer.outputs(), 1, layer.inputs()};
    const Finish finish{l ? Finish::kSlope : Finish::kNothing, mlp.activation, values + at};
    ops.affine(transposed, nullptr, delta, deltas + at, strips, pitch, finish);
  }
  if (d_x.data) from_strips(ops, deltas, pitch, d_x);
}

// A block of one layer's weight gradient, which one task sums over the whole batch.
struct GradientBlock {
  const Layer* layer;
  Index input_at;  // where the layer's input starts in a strip
  Index first_output, first_input;
};

void add_gradient(const Simd& ops, const GradientBlock& block, const float* values,
                  const float* deltas, Index all_strips, Index pitch) {
  const Layer& layer = *block.layer;
  const Index outputs = std::min(kGradientOutputs, layer.outputs() - block.first_output);
  const Index inputs = std::min(kGradientInputs, layer.inputs() - block.first_input);
  values += block.input_at + block.first_input * kStrip;
  deltas += block.input_at + (layer.inputs() + block.first_output) * kStrip;
  for (Index s = 0; s < all_strips; s += kGradientStrips) {
    const Index strips = std::min(kGradientStrips, all_strips - s);
    ops.weight_gradient(deltas + s * pitch, outputs, values + s * pitch, inputs, strips, pitch,
                        layer.weight[block.first_output] + block.first_input, layer.inputs());
    if (block.first_input == 0) {
      ops.bias_gradient(deltas + s * pitch, outputs, strips, pitch,
                        layer.bias + block.first_output);
    }
  }
}

std::vector<GradientBlock> gradient_blocks(const Mlp& grads) {
  std::vector<GradientBlock> blocks;
  Index input_at = 0;
  for (const Layer& layer : grads.layers) {
    for (Index o = 0; o < layer.outputs(); o += kGradientOutputs) {
      for (Index i = 0; i < layer.inputs(); i += kGradientInputs) {
        blocks.push_back({&layer, input_at, o, i});
      }
    }
    input_at += layer.inputs() * kStrip;
  }
  return blocks;
}

}  // namespace

Index saved_size(const Mlp& mlp, Index batch) { return ceil_div(batch, kStrip) * strip_pitch(mlp); }

void mlp_forward(const Mlp& mlp, Matrix x, MutableMatrix out, MutableFloats saved, int threads) {
  const Simd& ops = simd();
  if (saved.empty() && x.rows <= kFewRows) return forward_rows(ops, mlp, x, out);
  const Index group_size = kGroupStrips * strip_pitch(mlp);
  threads = useful_threads(mlp, x.rows, threads);
  parallel_for(ceil_div(x.rows, kGroupRows), threads, [&](Index group) {
    float* values = saved.empty() ? scratch(group_size) : &saved[group * group_size];
    forward_group(ops, mlp, group_of(x, group), group_of(out, group), values);
  });
}

void mlp_backward(const Mlp& mlp, Floats saved, Matrix d_out, const Mlp* grads, MutableMatrix d_x,
                  int threads) {
  const Simd& ops = simd();
  const Index batch = d_out.rows, pitch = strip_pitch(mlp), group_size = kGroupStrips * pitch;
  threads = useful_threads(mlp, batch, threads);
  const Index groups = ceil_div(batch, kGroupRows);
  const auto propagate = [&](Index group, float* deltas) {
    backward_group(ops, mlp, &saved[group * group_size], group_of(d_out, group), deltas,
                   d_x.data ? group_of(d_x, group) : d_x);
  };
  if (!grads) {
    return parallel_for(groups, threads, [&](Index i) { propagate(i, scratch(group_size)); });
  }
  // The batch goes in stages, whose deltas are still in cache for the parameters' gradients. Tied
  // layers take turns at adding to theirs, so stages would change the order of their sums.
  const bool tied = is_tied(*grads);
  const bool staged = !tied && weight_count(mlp) <= kStagedWeights;
  const Index stage = staged ? std::min(groups, kStageGroups * threads) : groups;
  const std::vector<GradientBlock> blocks = gradient_blocks(*grads);
  float* const deltas = scratch(stage * group_size);
  for (Index first = 0; first < groups; first += stage) {
    const Index count = std::min(stage, groups - first);
    const Index rows = std::min(count * kGroupRows, batch - first * kGroupRows);
    parallel_for(count, threads, [&](Index i) { propagate(first + i, deltas + i * group_size); });
    parallel_for(std::ssize(blocks), tied ? 1 : threads, [&](Index i) {
      add_gradient(ops, blocks[i], &saved[first * group_size], deltas, ceil_div(rows, kStrip),
                   pitch);
    });
  }
}

}  // namespace rlkit::nn
