from tests.cli.conftest import cli  # noqa: F401
from tests.plugin.conftest import install  # noqa: F401
