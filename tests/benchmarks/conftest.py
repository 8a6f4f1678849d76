"""Every figure is a ratio of two measurements from the same run. Nothing asserts a time."""

import pytest

RATIOS = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def report_ratio(pytestconfig):
    ratios = pytestconfig.stash.setdefault(RATIOS, [])
    return lambda label, ratio: ratios.append((label, ratio))


def pytest_terminal_summary(terminalreporter, config):
    if ratios := config.stash.get(RATIOS, []):
        terminalreporter.section("ratios")
        for label, ratio in ratios:
            terminalreporter.write_line(f"{ratio:7.2f}x  {label}")
