import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from autograd_katas.checks import CheckFailed, count_hooks, expect_close


@pytest.mark.parametrize(
    ("got", "message"),
    [
        (None, "expected a tensor, got None"),
        ([1.0, 2.0], "got a list"),
        (torch.tensor([[1.0, 2.0]]), r"expected shape \[2\], got \[1, 2\]"),
        (torch.tensor([1, 2]), "expected dtype torch.float32, got torch.int64"),
        (torch.empty(2, device="meta"), "expected device cpu, got meta"),
        (torch.tensor([1.0, torch.nan]), r"expected \[1, 2\], got \[1, nan\]"),
        (torch.tensor([1.0, 2.01]), r"got \[1, 2.01\].\nA clue"),
    ],
)
def test_a_mismatch_says_what_was_due_and_what_came(got, message):
    with pytest.raises(CheckFailed, match=message):
        expect_close(got, torch.tensor([1.0, 2.0]), "It", "A clue")


def test_values_that_differ_never_print_alike():
    expected = torch.tensor([0.25], dtype=torch.float64)
    with pytest.raises(CheckFailed, match=r"expected \[0.25\], got \[0.250001\]"):
        expect_close(expected + 1e-6, expected, "It")


def test_a_large_tensor_is_summarised_by_its_worst_entry():
    expected, got = torch.ones(3, 4), torch.ones(3, 4)
    got[0, 0], got[2, 1] = 2, 9
    with pytest.raises(CheckFailed, match=r"2 of 12 entries .* at \[2, 1\] expected 1, got 9"):
        expect_close(got, expected, "It")


@given(st.integers(-20, 20))
def test_strictness_does_not_depend_on_scale(exponent):
    expected = torch.linspace(-1, 2, 8) * 10.0**exponent
    expect_close(expected * (1 + 1e-6), expected, "It")
    with pytest.raises(CheckFailed):
        expect_close(expected * 1.01, expected, "It")


def test_hooks_are_counted_wherever_they_sit():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    model[0].register_full_backward_hook(print)
    model[0].weight.register_hook(print)
    with torch.nn.modules.module.register_module_forward_pre_hook(print):
        assert count_hooks(model) == 3
    assert count_hooks(model) == 2
