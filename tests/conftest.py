import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which is not part of the repository."""
    folder = Path(os.environ.get("LBMX_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        reason = f"no third-party data in {folder}; set LBMX_SHARED to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder
