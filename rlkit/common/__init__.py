"""What every layer shares. Only `batch`, `network` and `transfers` import torch."""
