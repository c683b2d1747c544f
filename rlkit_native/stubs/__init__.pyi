from . import echo as echo
from . import nn as nn
from . import replay as replay
