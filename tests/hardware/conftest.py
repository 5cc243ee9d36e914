import pynvml
import pytest

from tests.hardware import nvml
from tests.hardware.sysfs import Machine


@pytest.fixture(autouse=True)
def no_real_nvidia_card(monkeypatch):
    nvml.install(monkeypatch, init_error=pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
