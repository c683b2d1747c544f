"""What the bindings of the network kernels accept and refuse."""

import ast
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.native_support import echo, floats, nn

RNG = np.random.default_rng(0)


def whole(*shape):
    """Whole numbers, which survive any dtype."""
    return floats(RNG.integers(1, 4, shape))


def mlp(widths=(3, 4, 2)):
    weights = [whole(widths[i + 1], widths[i]) for i in range(len(widths) - 1)]
    return nn.Mlp(weights, [whole(width) for width in widths[1:]], "relu", False)


MLP, X, ROW, MASK = mlp(), whole(5, 3), whole(5), np.ones((5, 3), bool)
ACTION, SUCCESSOR = whole(5, 1) - 1, np.array([1, 2, -1, 4, -1])
CALLS = {
    "forward": (MLP.forward, X),
    "backward": (MLP.backward, X, MLP.forward_saving(X)[1], whole(5, 2), None, True),
    "normalize": (nn.normalize, X, whole(3), whole(3), 5.0),
    "categorical_act": (nn.categorical_act, X, 0 * ACTION, MASK),
    "epsilon_greedy_act": (nn.epsilon_greedy_act, X, 0 * whole(5, 2), MASK, 0.5),
    "gaussian_act": (nn.gaussian_act, X, whole(3), whole(5, 3)),
    "squashed_act": (nn.squashed_act, whole(5, 6), X),
    "squashed_act_backward": (nn.squashed_act_backward, whole(5, 6), X, X, ROW),
    "categorical_score": (nn.categorical_score, X, ACTION, MASK),
    "categorical_score_backward": (nn.categorical_score_backward, X, ACTION, MASK, ROW, ROW),
    "gaussian_score": (nn.gaussian_score, X, whole(3), whole(5, 3)),
    "gaussian_score_backward": (nn.gaussian_score_backward, X, whole(3), whole(5, 3), ROW, ROW),
    "ppo_loss": (nn.ppo_loss, ROW, ROW, ACTION, whole(5), ROW, ROW, 0.2, 0.5, 0.1, True),
    "q_target": (nn.q_target, X, whole(5, 3), MASK, ROW, ROW),
    "td_loss": (nn.td_loss, X, ACTION, ROW, ROW, 1.0),
    "gae": (nn.gae, ROW, whole(5), whole(5), SUCCESSOR < 0, SUCCESSOR, 0.9, 0.8),
    "vtrace": (nn.vtrace, ROW, whole(5), ROW, SUCCESSOR < 0, SUCCESSOR, -ROW, 0.9, 0.8, 1.0, 1.0),
    "weighted_ppo": (nn.ppo_loss, ROW, ROW, ACTION, ROW, ROW, ROW, 0.2, 0.5, 0.1, True, ROW, ROW),
    "attended_pairs": (echo.attended_pairs, SUCCESSOR + 1, SUCCESSOR),
    "priorities": (echo.priorities, ROW, whole(5), whole(5), 0.5),
    "moving_average": (echo.moving_average, X, whole(3), 0.5),
    "surprise": (echo.surprise, X, whole(3), ROW, 0.5),
    "insert": (lambda *arrays: echo.RadixTree().insert(*arrays), SUCCESSOR, SUCCESSOR),
}


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def strided(array):
    return np.repeat(array, 2, -1)[..., ::2]


def unaligned(array):
    memory = bytearray(b"\0" + array.tobytes())
    return np.frombuffer(memory, array.dtype, offset=1).reshape(array.shape)


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def wide(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def int32(array):
    return array.astype(np.int32)


def each_array_changed(arguments, change):
    for i, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            yield *arguments[:i], change(argument), *arguments[i + 1 :]


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # `saved` has unused gaps
@pytest.mark.parametrize("name", CALLS)
def test_any_dtype_and_layout_gives_the_same_result(name):
    kernel, *arguments = CALLS[name]
    expected = kernel(*arguments)
    for change in (read_only, strided, np.asfortranarray, unaligned, byte_swapped, wide, int32):
        for changed in each_array_changed(arguments, change):
            np.testing.assert_equal(kernel(*changed), expected)


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_shape_is_refused(name):
    kernel, *arguments = CALLS[name]
    changes = [lambda a: a[..., :-1], lambda a: a[..., None], lambda a: a[0]]
    if name not in ("forward", "normalize"):  # where only one array has the batch axis
        changes.append(lambda a: a[:-2])
    for change in changes:
        for changed in each_array_changed(arguments, change):
            if name == "td_loss" and changed[0].shape == (5, 2):
                continue  # nothing else gives the number of actions
            if name == "moving_average" and changed[0].shape[1:] == (3,) == changed[1].shape:
                continue  # nor the number of plans
            with pytest.raises(ValueError, match=r"shape|columns"):
                kernel(*changed)


@pytest.mark.parametrize("value", [None, "text", [[1, 2, 3], [4]], X.astype(complex)])
def test_what_is_not_real_numbers_is_refused(value):
    with pytest.raises(ValueError, match="x must be an array of real numbers"):
        MLP.forward(value)


@pytest.mark.parametrize("change", [read_only, strided, unaligned, wide, int32, lambda a: a[:3]])
def test_an_array_that_cannot_be_written_in_place_is_refused(change):
    for changed in each_array_changed(list(whole(4, 5)), change):
        with pytest.raises(ValueError, match=r"in place|shape"):
            nn.adam_step(*changed, 1, 0.1, 0.9, 0.999, 1e-8, 1.0)
    with pytest.raises(ValueError, match=r"in place|shape"):
        nn.polyak(change(whole(5)), ROW, 0.5)


@pytest.mark.parametrize("action", [-1, 3, 0.5, 1e30, np.nan])
def test_an_action_that_names_no_column_is_refused(action):
    actions = np.full((5, 1), action, np.float32)
    for call in (
        lambda: nn.categorical_score(X, actions, None),
        lambda: nn.categorical_score_backward(X, actions, None, ROW, ROW),
        lambda: nn.td_loss(X, actions, ROW, ROW, 1.0),
    ):
        with pytest.raises(ValueError, match="not a whole number from 0 to 2"):
            call()


@pytest.mark.parametrize("later", [-2, 0, 1, 5, 2**62])
def test_a_successor_that_is_not_a_later_row_is_refused(later):
    with pytest.raises(ValueError, match=r"successor\[1\]"):
        nn.gae(ROW, ROW, ROW, SUCCESSOR < 0, np.array([-1, later, -1, -1, -1]), 0.9, 0.9)


def backward_into(grads):
    return MLP.backward(X, MLP.forward_saving(X)[1], whole(5, 2), grads, False)


def read_only_mlp():
    weights = [read_only(whole(4, 3)), whole(2, 4)]
    return nn.Mlp(weights, [whole(4), whole(2)], "relu", False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Mlp([], [], "relu", False), "at least one layer"),
        (lambda: nn.Mlp([X], [], "relu", False), "one bias for each weight"),
        (lambda: nn.Mlp([X], [whole(3)], "relu", False), r"biases\[0\] has shape"),
        (lambda: nn.Mlp([X, X], [ROW, ROW], "relu", False), r"weights\[1\] has shape"),
        (lambda: nn.Mlp([wide(X)], [ROW], "relu", False), "contiguous float32"),
        (lambda: nn.Mlp([X], [ROW], "gelu", False), "Use relu or tanh"),
        (lambda: MLP.forward(X, 0), "threads is 0"),
        (lambda: backward_into(mlp((3, 5, 2))), "same layer shapes"),
        (lambda: backward_into(read_only_mlp()), "read-only"),
        (lambda: nn.categorical_act(X, ACTION - 3, None), "from 0 to 1"),
        (lambda: nn.categorical_act(X[:, :0], None, None), "no columns"),
        (lambda: nn.td_loss(X, None, ROW, ROW, -1.0), "huber"),
        (lambda: nn.adam_step(*whole(4, 5), 0, 0.1, 0.9, 0.999, 1e-8, 1.0), "counts from 1"),
        (lambda: nn.adam_step(*whole(4, 5), 1, 0.1, 1.0, 0.999, 1e-8, 1.0), "beta1"),
        (lambda: nn.adam_step(*whole(4, 5), 1, 0.1, 0.9, 0.999, 1e-8, np.nan), "max_norm"),
        (lambda: nn.gae(ROW, ROW, ROW, ROW, ROW, 0.9, 0.9), "array of integers"),
        (lambda: echo.attended_pairs(SUCCESSOR, SUCCESSOR), "from 0 to"),
        (lambda: echo.moving_average(X[:, :0], ROW[:0], 0.5), "mean is empty"),
        (lambda: echo.softmax_sample(ROW[:0], ROW, 1, 1), "score is empty"),
        (lambda: echo.softmax_sample(ROW, floats([1]), 1, 1), "below 1"),
        (lambda: echo.softmax_sample(ROW * np.nan, 0 * ROW, 1, 1), "must be finite"),
        (lambda: nn.set_instruction_set("mmx"), "Use one of: .*scalar"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_mlp_keeps_its_arrays_alive():
    kernel = nn.Mlp([np.full((1, 1000), 2, np.float32)], [floats([1])], "relu", False)
    overwriting = [np.zeros(1000, np.float32) for _ in range(10)]
    assert kernel.forward(overwriting[0][None] + 1).item() == 2 * 1000 + 1


def test_the_best_instruction_set_is_the_default_and_any_can_be_chosen():
    names = nn.instruction_sets()
    assert names == [name for name in ("avx512", "avx2", "neon", "scalar") if name in names]
    assert nn.instruction_set() == names[0]
    for name in reversed(names):
        nn.set_instruction_set(name)
        assert nn.instruction_set() == name


@pytest.mark.parametrize("module", [nn, echo], ids=["nn", "echo"])
def test_the_stub_declares_each_function_with_its_argument_names(module):
    stubs = Path(__file__).parents[2] / "rlkit_native/stubs"
    stub = ast.parse((stubs / f"{module.__name__.rpartition('.')[2]}.pyi").read_text())
    functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    classes = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    public = {name for name in dir(module) if not name.startswith("_")}
    assert public == {node.name for node in (*functions, *classes)}
    for function in functions:
        signature = getattr(module, function.name).__doc__.splitlines()[0]
        bound = ast.parse(f"def {signature}: ...").body[0]
        assert [a.arg for a in bound.args.args] == [a.arg for a in function.args.args]
