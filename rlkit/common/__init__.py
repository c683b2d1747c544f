"""What every layer shares. Only `network` and `batch` import torch."""
