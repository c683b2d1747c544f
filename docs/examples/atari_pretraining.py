"""PPO explores an Atari game for RE3's bonus alone, and never learns from the score.

Needs the atari extra. Usage: python atari_pretraining.py [STEPS]
"""

import sys

from rlkit.agent import PPO
from rlkit.env import make_atari_env
from rlkit.xplore.reward import RE3

if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    device = "auto"
    env = make_atari_env(device=device)
    agent = PPO(env=env, device=device, tag="ppo_atari", pretraining=True)
    re3 = RE3(observation_space=env.observation_space, action_space=env.action_space, device=device)
    agent.set(reward=re3)
    agent.train(num_train_steps=steps)
    print(f"Fine-tune it with: rlkit train ppo {env.name} --from {agent.run_dir}")
    agent.close()
