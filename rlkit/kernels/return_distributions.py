"""Targets and losses for distributions of returns. B is the batch."""

import torch
from torch import Tensor


def project(returns: Tensor, chances: Tensor, low: float, high: float) -> Tensor:
    """Moves the chance (B, N) of each return (B, N) onto N evenly spaced atoms.

    Equation 7 of Bellemare et al. 2017: a return is clipped to [low, high], and its chance is
    shared between the two atoms around it so that the mean stays.
    """
    last = chances.shape[1] - 1
    place = ((returns - low) * (last / (high - low))).clamp(0, last)
    below = place.floor().clamp(max=last - 1)
    upper, index = chances * (place - below), below.long()
    projected = torch.zeros_like(chances).scatter_add_(1, index, chances - upper)
    return projected.scatter_add_(1, index + 1, upper)


def quantile_loss(quantiles: Tensor, samples: Tensor, huber: float | None) -> Tensor:
    """Σ_i E_j |τ_i − 1(u_ij < 0)| ℓ(u_ij), as (B,), with u_ij = samples_j − quantiles_i.

    Equation 10 of Dabney et al. 2018. τ_i = (i + ½) / N, and ℓ is Huber's loss, or |u| without.
    """
    count = quantiles.shape[1]
    tau = (torch.arange(count, device=quantiles.device) + 0.5) / count
    u = samples.detach()[:, None, :] - quantiles[:, :, None]
    size = (
        torch.nn.functional.huber_loss(u, torch.zeros_like(u), "none", huber) if huber else u.abs()
    )
    return ((tau[:, None] - (u < 0).float()).abs() * size).mean(2).sum(1)
