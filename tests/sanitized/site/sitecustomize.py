"""Has every process of `make test-sanitized` import the sanitized extension.

The search path cannot do that, because an editable install's finder comes before it.
"""

import importlib.machinery
import os
import sys


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "rlkit_native":
            return None
        return importlib.machinery.PathFinder.find_spec(name, [os.environ["RLKIT_SANITIZED"]])


sys.meta_path.insert(0, _Finder)
