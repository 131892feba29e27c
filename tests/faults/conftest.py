import pytest

from tests.support.servers import own_infra


@pytest.fixture(scope="package")
def infra(tmp_path_factory):
    """Servers that these tests may kill. Each test leaves them running."""
    with own_infra(tmp_path_factory.mktemp("servers")) as servers:
        yield servers
