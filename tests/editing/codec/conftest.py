import shutil
from functools import cache

import pytest

from support.standins.editing import write_editor


@pytest.fixture(scope="package")
def stand_in(tmp_path_factory):
    """Maps a size to its model directory, which is written once."""
    root = tmp_path_factory.mktemp("editors")
    yield cache(lambda size: write_editor(root / size, size))
    shutil.rmtree(root)
