import threading

import pytest
from surveys import Survey

import phenoz
from phenoz.commands.run import calibrated_pairs
from phenoz.simd import devices
from phenoz.som import SOM


def test_a_run_that_asks_for_a_missing_gpu_stops_before_any_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(devices.numba.config, "ENABLE_CUDASIM", 0)
    monkeypatch.setattr(devices, "_obstacle", lambda: "there is none")
    config = Survey(n_wide=300, n_deep=300).write(tmp_path, compute={"device": "gpu"})
    with pytest.raises(phenoz.InputError, match=r"there is none\. Set compute\.device: cpu"):
        phenoz.run(config)
    assert not (tmp_path / "out/store").exists()


def test_only_the_workers_need_a_gpu(tmp_path, monkeypatch):
    assign, asked = SOM.assign, set()

    def on_the_cpu(som, *args, device="auto", **kwargs):
        if device == "gpu":
            asked.add(threading.current_thread())
        return assign(som, *args, device="cpu", **kwargs)

    monkeypatch.setattr(SOM, "assign", on_the_cpu)
    monkeypatch.setattr(devices, "_obstacle", lambda: "")
    survey = Survey(n_wide=300, n_deep=300)
    calibrated_pairs(survey.write(tmp_path, compute={"device": "gpu"}, report=True))
    assert asked
    assert threading.current_thread() not in asked
