import pytest
from surveys import Survey

import phenoz
from phenoz.simd import devices


def test_a_run_that_asks_for_a_missing_gpu_stops_before_any_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(devices.numba.config, "ENABLE_CUDASIM", 0)
    monkeypatch.setattr(devices, "_obstacle", lambda: "there is none")
    config = Survey(n_wide=300, n_deep=300).write(tmp_path, compute={"device": "gpu"})
    with pytest.raises(phenoz.InputError, match=r"there is none\. Set compute\.device: cpu"):
        phenoz.run(config)
    assert not (tmp_path / "out/store").exists()
