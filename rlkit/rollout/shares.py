"""How envs are divided among workers or actors."""


def share_out(num_envs: int, holders: int) -> list[slice]:
    """Consecutive envs for each holder, as evenly as can be."""
    edges = [num_envs * index // holders for index in range(holders + 1)]
    return list(map(slice, edges, edges[1:]))


def in_words(envs: slice) -> str:
    last = envs.stop - 1
    return f"env {last}" if envs.start == last else f"envs {envs.start} to {last}"
