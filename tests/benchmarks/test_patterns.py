"""Each right pattern beside the working alternative and a baseline with no hook."""

import statistics
import time

import pytest
import torch
from captum.attr import DeepLift
from torch import nn

from autograd_katas import reference

ROUNDS = 60


@pytest.fixture
def compare(benchmark, report_ratio, device):
    """Times the variants in turn, round after round, so that drift affects them alike."""

    def run(label, ours, alternative_name, alternative, baseline):
        times = {step: [] for step in (ours, alternative, baseline)}
        wait = getattr(torch, device).synchronize

        def one_round():
            for step, taken in times.items():
                wait()
                start = time.perf_counter()
                step()
                wait()
                taken.append(time.perf_counter() - start)

        benchmark.pedantic(one_round, rounds=ROUNDS, warmup_rounds=5)
        median = {step: statistics.median(taken[-ROUNDS:]) for step, taken in times.items()}
        name = f"{label} ({device})"
        report_ratio(f"{name}: {alternative_name} / ours", median[alternative] / median[ours])
        report_ratio(f"{name}: ours / no hook", median[ours] / median[baseline])

    torch.manual_seed(0)
    # On one thread, a busy neighbour on the other core cannot stall a parallel operation.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


def test_out_of_place_add(compare, device):
    x = torch.randn(256, 4096).to(device).requires_grad_()
    upstream = torch.ones_like(x)

    def step_with(program):
        layer = nn.ReLU()
        if program:
            program.shift_output(layer, 2.0)
        return lambda: torch.autograd.grad(layer(x), x, upstream)

    ours = step_with(reference.solution("inplace_saved_output"))
    cloning = step_with(reference.attempt("inplace_saved_output", "clone, then add"))
    torch.testing.assert_close(ours(), cloning())
    compare("shift_output", ours, "clone-then-add", cloning, step_with(None))


@pytest.mark.parametrize("batch", [64, 640])
def test_vectorised_masking(compare, device, batch):
    x = torch.randn(batch, 10, 7, 7).to(device).requires_grad_()
    labels = torch.randint(10, (batch,)).to(device)

    def step_with(program):
        def step():
            activation = x.relu()
            if program:
                program.fill_peak_gradients(activation, labels, 333.0)
            loss = nn.functional.cross_entropy(activation.mean(dim=(2, 3)), labels)
            return torch.autograd.grad(loss, x)

        return step

    ours = step_with(reference.solution("masked_grad_not_returned"))
    loop = step_with(reference.attempt("masked_grad_not_returned", "the poster's loop, on a clone"))
    torch.testing.assert_close(ours(), loop())
    compare(f"fill_peak_gradients, batch {batch}", ours, "per-sample loop", loop, step_with(None))


@pytest.mark.filterwarnings("ignore:Setting forward, backward hooks")
def test_deeplift(compare, device):
    layers = [nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1)]
    model = nn.Sequential(*layers, nn.Sigmoid()).to(device)
    x = torch.randn(64, 256).to(device).requires_grad_()
    baseline, captum = torch.zeros_like(x), DeepLift(model)
    deeplift = reference.solution("backward_hook_return").deeplift
    ours, theirs = lambda: deeplift(model, x, baseline), lambda: captum.attribute(x, baseline)
    torch.testing.assert_close(ours(), theirs(), atol=1e-4, rtol=1e-2)
    compare("deeplift", ours, "Captum", theirs, lambda: torch.autograd.grad(model(x).sum(), x))
