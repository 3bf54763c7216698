import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of outside test data."""
    folder = os.environ.get("PHENOZ_TEST_DATA")
    if not folder:
        pytest.skip("needs outside data: set PHENOZ_TEST_DATA to its folder")
    return Path(folder).resolve(strict=True)
