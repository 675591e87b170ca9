import errno
import os

import pytest

from jrcnn.files import replacing


def test_a_failed_write_keeps_the_old_file_and_clears_what_a_kill_left(tmp_path):
    (tmp_path / "model").write_text("old")
    (tmp_path / ".model.partial").mkdir()
    (tmp_path / ".model.partial/.tmp123").write_text("from a killed run")
    with pytest.raises(OSError) as raised, replacing(tmp_path / "model") as partial:
        partial.write_text("half")
        raise RuntimeError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)")
    assert raised.value.errno == errno.ENOSPC
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "old")]
