import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["RLKIT_PLUGINS"] = "rlkit-s5"  # whatever else is installed

import torch

torch.set_num_threads(1)
