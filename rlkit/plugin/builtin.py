"""rlkit's own modules. They register by import path, so that listing them loads no torch."""

from importlib.resources import files
from typing import TYPE_CHECKING

from rlkit.plugin.hookspecs import hookimpl

if TYPE_CHECKING:
    from rlkit.plugin.catalog import Registry

#: Each text task's module in rlkit.language.tasks, and its class.
TEXT_TASKS = {
    "alfworld": "alfworld:AlfWorld",
    "arc": "arc:Arc",
    "cruxeval-input": "cruxeval.prediction:InputPrediction",
    "cruxeval-output": "cruxeval.prediction:OutputPrediction",
    "cruxeval-repair": "cruxeval.repair:Repair",
    "textworld": "textworld:TextWorld",
    "webshop": "webshop.env:WebShop",
}
TEXT_IDS = tuple(f"text/{name}" for name in TEXT_TASKS)

_BUILTIN = {
    ("agent", "rlkit.agent"): [
        ("ppo", "PPO", "Proximal policy optimisation, for any action space"),
        ("a2c", "A2C", "Advantage actor-critic, for any action space"),
        ("impala", "IMPALA", "A2C with asynchronous collection and V-trace"),
        ("drac", "DrAC", "PPO, regularised on augmented observations"),
        ("daac", "DAAC", "PPO with a separate critic, and an actor that predicts advantages"),
        ("drdaac", "DrDAAC", "DAAC, regularised on augmented observations"),
        ("ppg", "PPG", "Phasic policy gradient: a separate critic, and an auxiliary phase"),
        ("dqn", "DQN", "Double, n-step deep Q-learning, for discrete actions"),
        ("sac", "SAC", "Soft actor-critic, for bounded continuous actions"),
        ("sac_discrete", "SACDiscrete", "Soft actor-critic, for discrete actions"),
        ("ddpg", "DDPG", "Deterministic policy gradient, for bounded continuous actions"),
        ("td3", "TD3", "DDPG with two critics, smoothed targets and a delayed actor"),
        ("drqv2", "DrQv2", "DDPG for pixels, with shifts, two critics and n-step returns"),
        ("grpo", "GRPO", "PPO without a critic, on groups of episodes from one start"),
        ("echorl", "EchoRL", "PPO with a latent planner, hot/cold replay and a scheduler"),
    ],
    ("agent", "rlkit.language.prompting.react"): [
        ("react", "ReAct", "For text: prompts for a thought and then an action"),
    ],
    ("agent", "rlkit.language.prompting.tree_of_thoughts"): [
        ("tot", "TreeOfThoughts", "For text: searches over thoughts before each action"),
    ],
    ("agent", "rlkit.language.preferences.rlhf"): [
        ("rlhf", "RLHF", "For text: PPO on a reward model, from a file's or simulated preferences"),
    ],
    ("agent", "rlkit.language.preferences.rlaif"): [
        ("rlaif", "RLAIF", "For text: the same from model-labelled preferences"),
    ],
    ("backbone", "rlkit.language.local"): [
        ("local", "LocalBackbone", "A causal model from transformers, run in this process"),
    ],
    ("backbone", "rlkit.language.remote.openai_api"): [
        ("openai", "OpenAIBackbone", "A model behind any OpenAI-compatible server"),
    ],
    ("backbone", "rlkit.language.remote.anthropic_api"): [
        ("anthropic", "AnthropicBackbone", "A model behind Anthropic's Messages API"),
    ],
    ("encoder", "rlkit.xploit.encoder"): [
        ("identity", "IdentityEncoder", "The observation, flattened"),
        ("mlp", "MlpEncoder", "Linear layers that the heads share"),
        ("mnih_cnn", "MnihCnnEncoder", "The convolutional network of Mnih et al. 2015"),
        ("tassa_cnn", "TassaCnnEncoder", "The four convolutions of SAC-AE and DrQ-v2"),
        ("pathak_cnn", "PathakCnnEncoder", "The four strided convolutions of Pathak et al. 2017"),
        ("espeholt_residual", "EspeholtResidualEncoder", "IMPALA's deep residual network"),
        ("combined", "CombinedEncoder", "One encoder for each part of a Dict or Tuple"),
        ("minigrid", "MiniGridEncoder", "MiniGrid's grid of codes, direction and mission"),
    ],
    ("encoder", "rlkit.language.encoders"): [
        ("backbone", "BackboneEncoder", "For text: attention over a local backbone's states"),
        ("words", "WordsEncoder", "For text: the same over learned words, with no model"),
    ],
    ("encoder", "rlkit.language.prompting.base"): [
        ("unread", "NoEncoder", "For text: no features"),
    ],
    ("env", "rlkit.env.minigrid"): [
        ("minigrid", "create", "A MiniGrid or BabyAI task, with make_minigrid_env's options"),
    ],
    ("env", "rlkit.env.any_id"): [("gymnasium", "create", "Any id, with make_env's options")],
    ("env", "rlkit.env.atari"): [("atari", "create", "A preprocessed game: ALE/Pong-v5")],
    ("env", "rlkit.env.bullet"): [("bullet", "create", "A PyBullet robot: bullet/Ant")],
    ("env", "rlkit.env.dmc"): [("dmc", "create", "DeepMind Control: dmc/cartpole_balance")],
    ("env", "rlkit.env.envpool"): [("envpool", "create", "An EnvPool task: envpool/CartPole-v1")],
    ("env", "rlkit.env.procgen"): [("procgen", "create", "A Procgen game: procgen/bigfish")],
    ("env", "rlkit.env.robosuite"): [("robosuite", "create", "A robot arm: robosuite/Lift")],
    ("env", "rlkit.language.tasks.catalog"): [
        ("text", "create", f"{', '.join(TEXT_IDS)}, or text/ and a MiniGrid or BabyAI id"),
    ],
    ("planner", "rlkit.xploit.planner"): [
        ("latent", "LatentPlanner", "A Gaussian plan over a window of recent steps"),
        ("recurrent", "RecurrentPlanner", "A GRU or an LSTM"),
    ],
    ("policy", "rlkit.xploit.policy"): [
        ("actor_critic", "ActorCritic", "An actor and a state-value critic"),
        ("decoupled_actor_critic", "DecoupledActorCritic", "Likewise, but with an encoder each"),
        ("q_network", "QNetwork", "One value for each action"),
        ("dueling_q_network", "DuelingQNetwork", "A state's value plus each action's advantage"),
        ("categorical_q_network", "CategoricalQNetwork", "C51: the chances of fixed returns"),
        ("quantile_q_network", "QuantileQNetwork", "QR-DQN: the quantiles of each return"),
        ("actor_twin_critic", "ActorTwinCritic", "An actor and two action-value critics"),
        ("discrete_actor_twin_critic", "DiscreteActorTwinCritic", "Likewise, for Discrete actions"),
    ],
    ("policy", "rlkit.language.policies.soft_plan"): [
        ("soft_plan", "SoftPlanPolicy", "For text: the plan as soft tokens, and LoRA if asked"),
    ],
    ("policy", "rlkit.language.policies.chooser"): [
        ("chooser", "ChooserPolicy", "For text: a head that picks among candidate actions"),
    ],
    ("policy", "rlkit.language.prompting.react"): [
        ("react", "ReActPolicy", "For text: ReAct's prompt"),
    ],
    ("policy", "rlkit.language.prompting.tree_of_thoughts"): [
        ("tot", "TreeOfThoughtsPolicy", "For text: the search of Tree of Thoughts"),
    ],
    ("storage", "rlkit.xploit.storage"): [
        ("rollout", "RolloutStorage", "The latest rollout, for on-policy agents"),
        ("uniform", "UniformReplay", "Replay, sampled uniformly"),
        ("prioritized", "PrioritizedReplay", "Replay, sampled by TD error"),
        ("hot_cold", "HotColdReplay", "Replay in RAM and on disk, sampled by surprise"),
        ("hindsight", "HindsightReplay", "Replay that retells steps with goals that were reached"),
    ],
    ("scheduler", "rlkit.xploit.scheduler"): [
        ("fifo", "FifoScheduler", "Asynchronous collection, the longest waiting env first"),
        ("bandwidth_aware", "BandwidthAwareScheduler", "Asynchronous, by worth per unit of cost"),
    ],
    ("distribution", "rlkit.xplore.distribution"): [
        ("categorical", "Categorical", "A softmax over Discrete actions"),
        ("multi_categorical", "MultiCategorical", "A softmax for each MultiDiscrete choice"),
        ("bernoulli", "Bernoulli", "A coin for each MultiBinary flag"),
        ("diagonal_gaussian", "DiagonalGaussian", "A Gaussian with a learned, fixed-in-state σ"),
        ("squashed_normal", "SquashedNormal", "A Gaussian through tanh, for bounded actions"),
        ("state_dependent", "StateDependent", "Smooth exploration (gSDE), for policy gradients"),
        ("squashed_state_dependent", "SquashedStateDependent", "gSDE through tanh, for SAC"),
        ("normal_noise", "NormalNoise", "A deterministic action plus Gaussian noise"),
        ("truncated_normal_noise", "TruncatedNormalNoise", "Gaussian action noise without tails"),
        ("ornstein_uhlenbeck_noise", "OrnsteinUhlenbeckNoise", "Action noise that persists"),
        ("joint", "Joint", "One distribution for each part of a Dict or Tuple"),
        ("epsilon_greedy", "EpsilonGreedy", "The best action, or with chance ε a random one"),
        ("text", "TextDistribution", "For text: the temperature and length of replies"),
    ],
    ("augmentation", "rlkit.xplore.augmentation"): [
        ("shift", "Shift", "Moves an image a few pixels, and repeats its edge"),
        ("crop", "Crop", "Enlarges a window of an image to its full size"),
        ("translate", "Translate", "Moves an image a few pixels, over black"),
        ("flip", "Flip", "Mirrors an image"),
        ("rotate", "Rotate", "Turns an image by quarter turns"),
        ("cutout", "Cutout", "Blacks out a rectangle"),
        ("color_cutout", "ColorCutout", "Paints a rectangle in a random colour"),
        ("color_jitter", "ColorJitter", "Changes brightness, contrast, saturation and hue"),
        ("random_convolution", "RandomConvolution", "Filters an image with a random kernel"),
        ("grayscale", "Grayscale", "Takes the colour out of some images"),
        ("gaussian_noise", "GaussianNoise", "Adds noise to any Box"),
        ("amplitude_scaling", "AmplitudeScaling", "Multiplies any Box by a random factor"),
        ("compose", "Compose", "Several augmentations, in order"),
    ],
    ("reward", "rlkit.xplore.reward"): [
        ("icm", "ICM", "The error of a forward model, in features that tell the action"),
        ("rnd", "RND", "The error in predicting a random network"),
        ("re3", "RE3", "The distance to recent states, in random features"),
        ("ride", "RIDE", "The change in features, less for an episode's repeated states"),
        ("ngu", "NGU", "Pseudo-counts within an episode, times RND's novelty"),
        ("pseudo_counts", "PseudoCounts", "A soft count of the episode's similar states"),
        ("e3b", "E3B", "How far a state lies outside the episode's ellipse"),
        ("disagreement", "Disagreement", "The variance among forward models"),
        ("girm", "GIRM", "The error of a conditional VAE of the next state"),
        ("rise", "RISE", "The Rényi entropy of recent states"),
        ("revd", "REVD", "The Rényi divergence of an episode from the last"),
        ("mixture", "Mixture", "A weighted sum of intrinsic rewards"),
    ],
    ("logger", "rlkit.run"): [
        ("tensorboard", "TensorBoardLogger", "The metrics, for TensorBoard"),
        ("wandb", "WandbLogger", "The config and the metrics, for Weights & Biases"),
        ("video", "VideoLogger", "A video at each periodic evaluation"),
        ("best", "BestCheckpoint", "Keeps the checkpoint with the best evaluation"),
        ("early_stopping", "EarlyStopping", "Stops at a threshold, or once evaluations stall"),
        ("several", "Several", "Several loggers at once"),
    ],
    ("exporter", "rlkit.deploy.exporters"): [
        ("onnx", "OnnxExporter", "One ONNX file, checked against the actor"),
        ("engine", "EngineExporter", "A TensorRT engine, and a JSON file that describes it"),
    ],
}


@hookimpl
def rlkit_register(registry: "Registry") -> None:
    for (kind, package), modules in _BUILTIN.items():
        for name, attribute, summary in modules:
            registry.add(kind, name, f"{package}:{attribute}", summary=summary)
    for file in (files("rlkit") / "hub" / "recipes").iterdir():
        if (agent := file.name.removesuffix(".toml")) in registry.names("agent"):
            path = f"rlkit:hub/recipes/{file.name}"
            registry.add("recipe", agent, path, summary=f"The hub's settings for {agent}")
