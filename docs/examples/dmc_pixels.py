"""DrQ-v2 on DeepMind Control's pixels, with its own encoder and then with another.

Needs the dmc extra. Usage: python dmc_pixels.py [STEPS]
"""

import sys

from rlkit.agent import DrQv2
from rlkit.env import make_dmc_env
from rlkit.xploit.encoder import MnihCnnEncoder

if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
    device = "auto"
    env = make_dmc_env(env_id="cartpole_balance", device=device)
    eval_env = make_dmc_env(env_id="cartpole_balance", device=device)
    agent = DrQv2(env=env, eval_env=eval_env, device=device, tag="drqv2_dmc_pixel")
    agent.train(num_train_steps=steps, log_interval=1000)
    print(type(agent.encoder).__name__, agent.eval(num_eval_episodes=1))

    agent.set(encoder=MnihCnnEncoder(observation_space=env.observation_space, feature_dim=512))
    agent.train(num_train_steps=steps)
    print(type(agent.encoder).__name__, agent.eval(num_eval_episodes=1))
    agent.close()
