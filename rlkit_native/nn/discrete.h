// Sampling and scoring of discrete actions. rlkit/kernels/distributions.py defines the results.
#pragma once

#include "nn/choices.h"

namespace rlkit::nn {

// Without `uniform`, these two take the best action. They throw std::invalid_argument if a row has
// no allowed action or an allowed value that is not finite.
void categorical_act(Matrix logits, Matrix uniform, Mask mask, MutableFloats action,
                     MutableFloats log_prob);
void epsilon_greedy_act(Matrix q, Matrix uniform, Mask mask, double epsilon, MutableFloats action,
                        MutableFloats log_prob);

void categorical_score(Matrix logits, Floats action, Mask mask, MutableFloats log_prob,
                       MutableFloats entropy);
void categorical_score_backward(Matrix logits, Floats action, Mask mask, Floats d_log_prob,
                                Floats d_entropy, MutableMatrix d_logits);

}  // namespace rlkit::nn
