"""Which devices the checks run on. PYTEST_DONT_REWRITE"""

import os

import pytest
import torch

DEVICES = pytest.StashKey[list[str]]()


def available() -> list[str]:
    present = {
        "cpu": True,
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
    }
    return [name for name, here in present.items() if here]


def choose(wanted: str | None) -> list[str]:
    here = available()
    if wanted is None:
        return [name for name in here if name != "mps"]
    if wanted not in here:
        raise pytest.UsageError(
            f"--device {wanted}: torch {torch.__version__} finds no such device. "
            f"This machine has: {', '.join(here)}."
        )
    return [wanted]


def device_of(item: pytest.Item) -> str:
    callspec = getattr(item, "callspec", None)
    return str(callspec.params.get("device", "cpu")) if callspec else "cpu"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("katas").addoption(
        "--device",
        choices=["cpu", "cuda", "mps"],
        help="run the checks on this device only (default: the CPU, and CUDA if there is one)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "no_mps: needs float64 or more that MPS lacks; runs on the CPU in its place"
    )
    # TF32 keeps 10 bits of mantissa, too few for the checks' float32 tolerance.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    config.stash[DEVICES] = choose(config.getoption("device"))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "device" in metafunc.fixturenames:
        devices = metafunc.config.stash[DEVICES]
        if devices == ["mps"] and metafunc.definition.get_closest_marker("no_mps"):
            devices = ["cpu"]
        metafunc.parametrize("device", devices)


@pytest.fixture
def dtype(device: str) -> torch.dtype:
    """The most precise floating-point type that the device has."""
    return torch.float32 if device == "mps" else torch.float64
