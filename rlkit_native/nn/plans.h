// The latent planner's draw and loss. rlkit/kernels/plans.py defines the results.
#pragma once

#include "nn/gather.h"

namespace rlkit::nn {

struct PlanDraw {
  Matrix gaussians;
  Indices later;
  Matrix noise;
};

// `deviation` has a row for each Gaussian, and is what the backward pass needs.
void draw_plans(const PlanDraw& draw, MutableMatrix mean, MutableMatrix sample, MutableFloats kl,
                MutableMatrix deviation);
void draw_plans_backward(const PlanDraw& draw, Matrix deviation, Matrix d_mean, Matrix d_sample,
                         Floats d_kl, MutableMatrix d_gaussians);

struct PlanBatch {
  Matrix guess, change;
  Floats kl, reward, has_next;
  Floats weight;  // empty for all ones
};

struct PlanOptions {
  float prediction_weight, kl_weight, free_bits;
};

struct PlanFigures {
  double loss, kl, error;
};

PlanFigures plan_loss(const PlanBatch& batch, const PlanOptions& options, MutableMatrix d_guess,
                      MutableFloats d_kl);

}  // namespace rlkit::nn
