// Loss heads, each with its gradient. rlkit/kernels/losses.py defines the results.
#pragma once

#include "nn/choices.h"

namespace rlkit::nn {

struct PpoBatch {
  Floats log_prob, entropy, value, old_log_prob, advantage, returns;
  Floats weight, policy_weight;  // empty for all ones
};

struct PpoOptions {
  double clip_range, vf_coef, ent_coef;
  bool normalize_advantage;
};

struct PpoGradients {
  MutableFloats log_prob, entropy, value;
};

struct PpoFigures {
  double loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction;
};

PpoFigures ppo_loss(const PpoBatch& batch, const PpoOptions& options, const PpoGradients& grads);

void q_target(Matrix next_q, Matrix chooser, Mask mask, Floats reward, Floats discount,
              MutableFloats target);

// Returns the loss. With an empty `action`, every column of `q` is regressed on the target.
double td_loss(Matrix q, Floats action, Floats target, Floats weight, float huber,
               MutableFloats error, MutableMatrix d_q);

}  // namespace rlkit::nn
