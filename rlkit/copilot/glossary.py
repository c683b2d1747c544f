"""What the manual calls the things that other libraries and papers name otherwise."""

#: From one or two words of a question, in any form with their stem, to phrases of the manual.
GLOSSARY = {
    # Stable-Baselines3's options, as an agent's errors translate them
    "learning rate": "lr",
    "n envs": "num envs",
    "n epochs": "num epochs",
    "n steps": "num steps",
    "net arch": "hidden layers",
    "policy kwargs": "hidden layers",
    "train freq": "train every",
    "update interval": "target every",
    "buffer size": "capacity",
    # The field's words
    "async": "asynchronous",
    "backprop": "gradients",
    "buffer": "replay, storage",
    "continue": "resume",
    "dataset": "data set",
    "environment": "env",
    "extension": "plugin",
    "feature extractor": "encoder",
    "hyperparameter": "options, settings",
    "internet": "network",
    "llm": "language model",
    "microsecond": "µs, latency",
    "response": "reply",
    "sb3": "stable baselines3",
    "stale": "lag",
    "switch": "swap",
    "terminal": "command line",
    "timesteps": "steps",
    "transfer": "finetune",
    "walkthrough": "tutorial",
}
