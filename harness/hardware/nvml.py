"""NVIDIA's management library, any call of which may be missing or unsupported on a card."""

from typing import Any


class Unavailable(Exception):
    """NVML is installed but does not start, as after a driver upgrade without a reboot."""


def handles() -> list[Any]:
    """The cards that this process may query; none where NVML or its driver is not there."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return []
    except pynvml.NVMLError as error:
        raise Unavailable(str(error)) from error
    found = (get("HandleByIndex", index) for index in range(get("Count") or 0))
    return [handle for handle in found if handle is not None]


def get(name: str, *arguments: object) -> Any:
    """`nvmlDeviceGet<name>`, or None."""
    return call(f"nvmlDeviceGet{name}", *arguments)


def call(name: str, *arguments: object) -> Any:
    import pynvml

    function = getattr(pynvml, name, None)
    try:
        return function(*arguments) if function else None
    except (pynvml.NVMLError, UnicodeDecodeError):  # WSL has returned names that are not UTF-8
        return None
