// Sampling and scoring of continuous actions. rlkit/kernels/distributions.py defines the results.
#pragma once

#include "nn/views.h"

namespace rlkit::nn {

// Without `noise`, these two take the mode. They throw std::invalid_argument if a mean or a log
// standard deviation is not finite.
void gaussian_act(Matrix mean, Floats log_std, Matrix noise, MutableMatrix action,
                  MutableFloats log_prob);
void squashed_act(Matrix params, Matrix noise, MutableMatrix action, MutableFloats log_prob);

void squashed_act_backward(Matrix params, Matrix noise, Matrix d_action, Floats d_log_prob,
                           MutableMatrix d_params);

void gaussian_score(Matrix mean, Floats log_std, Matrix action, MutableFloats log_prob,
                    MutableFloats entropy);
void gaussian_score_backward(Matrix mean, Floats log_std, Matrix action, Floats d_log_prob,
                             Floats d_entropy, MutableMatrix d_mean, MutableFloats d_log_std);

}  // namespace rlkit::nn
