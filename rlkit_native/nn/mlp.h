// Forward and backward passes of a multilayer perceptron.
#pragma once

#include <vector>

#include "nn/views.h"

namespace rlkit::nn {

struct Layer {
  MutableMatrix weight;  // (outputs, inputs)
  float* bias;

  Index inputs() const { return weight.columns; }
  Index outputs() const { return weight.rows; }
};

// A view of at least one layer, each as wide as the next one's input.
struct Mlp {
  std::vector<Layer> layers;
  Activation activation;
  bool activate_last;

  Index inputs() const { return layers.front().inputs(); }
  Index outputs() const { return layers.back().outputs(); }
};

// The number of floats that a forward pass saves for the backward pass.
Index saved_size(const Mlp& mlp, Index batch);

// `saved` is empty, or has `saved_size` floats.
void mlp_forward(const Mlp& mlp, Matrix x, MutableMatrix out, MutableFloats saved, int threads);

// Adds the parameters' gradients to `grads` unless it is null, and writes the input's gradient to
// `d_x` unless its data is null.
void mlp_backward(const Mlp& mlp, Floats saved, Matrix d_out, const Mlp* grads, MutableMatrix d_x,
                  int threads);

}  // namespace rlkit::nn
