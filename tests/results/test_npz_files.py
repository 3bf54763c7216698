import numpy as np
import pytest

from phenoz.errors import InputError
from phenoz.results.ensembles import read_ensemble


@pytest.mark.parametrize("content", [b"", bytes(4096), b"not an archive", b"PK\x03\x04 cut short"])
def test_a_damaged_ensemble_is_refused_by_name(tmp_path, content):
    (tmp_path / "ensemble.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"ensemble\.npz is damaged"):
        read_ensemble(tmp_path / "ensemble.npz")


def test_a_newer_ensemble_is_refused(tmp_path):
    np.savez(tmp_path / "ensemble.npz", format_version=2)
    with pytest.raises(InputError, match="format version 2"):
        read_ensemble(tmp_path / "ensemble.npz")
