import os

import pytest

from dlan_tf.training.gpus import why_no_gpu


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A machine whose driver lists a GPU that TensorFlow cannot reach."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-1)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_a_hidden_gpu_names_the_variable(driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert why_no_gpu() == 'The Tesla T4 is not used, since CUDA_VISIBLE_DEVICES is "".'


def test_otherwise_tensorflows_own_reason_is_given_in_one_line(driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    line = why_no_gpu()
    assert line.startswith("The Tesla T4 is not used. TensorFlow says: ") and "\n" not in line
    assert "no reason" not in line


def test_a_machine_with_no_gpu_gets_no_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert why_no_gpu() == ""
