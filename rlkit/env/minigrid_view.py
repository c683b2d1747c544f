"""MiniGrid's observation, read straight from the grid without slicing and rotating copies of it."""

from typing import Any

import numpy as np

_AHEAD = ((1, 0), (0, 1), (-1, 0), (0, -1))
_EMPTY, _WALL = (1, 0, 0), (2, 5, 0)
_OUTSIDE: Any = object()  # beyond the grid, which looks like a grey wall


def observe(env: Any) -> dict[str, Any]:
    """What `MiniGridEnv.gen_obs` returns. Rows go from the agent's outwards, while any is lit."""
    size, half, grid = env.agent_view_size, env.agent_view_size // 2, env.grid
    cells, width, height = grid.grid, grid.width, grid.height
    (dx, dy), (x, y) = _AHEAD[env.agent_dir], map(int, env.agent_pos)
    image = bytearray(size * size * 3)
    lit = [env.see_through_walls or i == half for i in range(size)]
    for j in reversed(range(size)):
        row = []
        for side in range(-half, half + 1):
            u, v = x - dy * side, y + dx * side
            row.append(cells[v * width + u] if 0 <= u < width and 0 <= v < height else _OUTSIDE)
        beyond = lit if env.see_through_walls else _spread(lit, row)
        if j == size - 1:
            row[half] = env.carrying
        for i, cell in enumerate(row):
            if lit[i]:
                at = (i * size + j) * 3
                code = _EMPTY if cell is None else _WALL if cell is _OUTSIDE else cell.encode()
                image[at], image[at + 1], image[at + 2] = code
        if True not in beyond:
            break
        lit, x, y = beyond, x + dx, y + dy
    view = np.ndarray((size, size, 3), np.uint8, image)
    return {"image": view, "direction": env.agent_dir, "mission": env.mission}


def _spread(lit: list[bool], row: list[Any]) -> list[bool]:
    """Lights the neighbours of each lit, clear cell, and returns what is lit in the next row."""
    clear = [cell is None or (cell is not _OUTSIDE and cell.see_behind()) for cell in row]
    beyond = [False] * len(row)
    for i in range(len(row) - 1):
        if lit[i] and clear[i]:
            lit[i + 1] = beyond[i] = beyond[i + 1] = True
    for i in range(len(row) - 1, 0, -1):
        if lit[i] and clear[i]:
            lit[i - 1] = beyond[i] = beyond[i - 1] = True
    return beyond
