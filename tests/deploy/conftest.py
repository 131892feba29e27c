from tests.host.conftest import fleet  # noqa: F401
