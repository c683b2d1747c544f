import pytest
from offline_support import SMALL
from rlkit_offline import BC, IQL, TD3BC


@pytest.mark.parametrize("cls", [BC, IQL, TD3BC])
def test_two_learners_reach_the_weights_of_one(cls, pendulum):
    options = SMALL | {"dataset": pendulum, "batch_size": 5, "normalize_obs": True, "lr": 1e-2}
    with cls(**options) as one, cls(**options, num_learners=2) as two:
        one.train(12), two.train(12)
    for name, tensor in two.state_dict().items():
        assert tensor.numpy() == pytest.approx(one.state_dict()[name].numpy(), abs=1e-4), name
