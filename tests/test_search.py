import pytest

from autograd_katas.errors import KataError
from autograd_katas.learn.search import search
from support import BUILT_IN, run_kata


def found(query):
    return [kata.slug for kata in search(BUILT_IN.katas, query)]


@pytest.mark.parametrize("kata", BUILT_IN.katas, ids=lambda kata: kata.slug)
def test_a_kata_is_found_by_its_own_symptoms(kata):
    assert found(kata.meta.symptom.summary)[0] == kata.slug
    for phrase in kata.meta.symptom.seen_as:
        assert kata.slug in found(phrase)


@pytest.mark.parametrize(
    ("query", "slug"),
    [
        ("Trying to backward through the graph a second time", "hidden_state_carried"),
        ("my backward hook isn't called", "unfired_nested_hooks"),
        (".grad is None", "non_leaf_grad"),
        ("loss doesn't decrease", "loss_never_moves"),
        ("CUDA out of memory", "memory_grows_each_batch"),
        ("NaN gradients with torch.where", "dark_pixel_nan"),
        ("DDP gradients not synchronised", "drifting_replicas"),
    ],
)
def test_a_kata_is_found_by_other_words(query, slug):
    assert slug in found(query)[:3]


def test_a_whole_traceback_can_be_piped_in_from_anywhere(tmp_path):
    traceback = (
        'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n'
        "    w -= lr * w.grad\n"
        "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation.\n"
    )
    assert run_kata(tmp_path, "find", "-", stdin=traceback).stdout.startswith(
        "manual_update_on_leaf"
    )


@pytest.mark.parametrize(
    "query",
    ["", "(*[", "how do I bake sourdough bread", "ModuleNotFoundError: No module named 'cv2'"],
)
def test_an_unrelated_query_finds_nothing(query):
    assert found(query) == []


def test_an_endless_query_is_refused():
    with pytest.raises(KataError, match="100,000"):
        found("x" * 100_001)
