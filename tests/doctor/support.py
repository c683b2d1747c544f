from rlkit.config.building import Blueprint, gather


def codes(diagnosis):
    return {finding.code for finding in diagnosis.problems}


def the(diagnosis, code):
    (finding,) = (finding for finding in diagnosis.findings if finding.code == code)
    return finding


def build(agent, env, *flags, **more):
    """The agent that `rlkit train` would make. Of two flags with one key, the later holds."""
    by_key = {flag.partition("=")[0]: flag for flag in flags}
    plan = Blueprint.of(agent, env, gather([], list(by_key.values()), {}), use_recipe=False)
    built = plan.cls(env, device="cpu", **plan.arguments, **more)
    built.check_modules()
    return built
