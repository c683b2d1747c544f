"""Finds a way for MuJoCo to draw on a machine without a display."""

import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from rlkit.common.errors import MissingExtraError, require

_HEADLESS = ("egl", "osmesa")


def require_with_opengl(package: str, extra: str, name: str) -> ModuleType:
    """Imports a package that picks its OpenGL backend as it loads, for the env `name`."""
    choose_backend()
    with suppress(ModuleNotFoundError), needing_opengl(name):
        importlib.import_module(package)
    return require(package, extra)


def choose_backend() -> None:
    """Sets MUJOCO_GL, which is read on import, unless it is set or there is a display."""
    environ = os.environ
    if "MUJOCO_GL" not in environ and sys.platform == "linux" and not environ.get("DISPLAY"):
        if environ.get("PYOPENGL_PLATFORM") in _HEADLESS:
            environ["MUJOCO_GL"] = environ["PYOPENGL_PLATFORM"]
        elif _has_egl_device():
            environ["MUJOCO_GL"] = "egl"
        elif _library("libOSMesa.so.8") or _library("libOSMesa.so"):
            environ["MUJOCO_GL"] = "osmesa"
    if environ.get("MUJOCO_GL") == "osmesa":  # dm_control's drawing thread fails as Python exits
        environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")


@contextmanager
def needing_opengl(name: str) -> Iterator[None]:
    """Around an import or a first frame. OpenGL's absence shows as all kinds of error."""
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise _cannot_draw(name, error) from error


def _cannot_draw(name: str, error: Exception) -> MissingExtraError:
    backend = os.environ.get("MUJOCO_GL")
    return MissingExtraError(
        f"{name} cannot use OpenGL with MUJOCO_GL {'unset' if backend is None else repr(backend)} "
        f"({type(error).__name__}: {error}). Without a display it needs EGL or OSMesa: on Debian "
        "or Ubuntu, apt install libegl1 libgl1-mesa-dri (MUJOCO_GL=egl) or libosmesa6 "
        "(MUJOCO_GL=osmesa). If you import MuJoCo yourself, set MUJOCO_GL before that."
    )


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _has_egl_device() -> bool:
    """libEGL only forwards to drivers, of which there may be none."""
    egl = _library("libEGL.so.1")
    if egl is None:
        return False
    egl.eglGetProcAddress.restype = ctypes.c_void_p
    address, count = egl.eglGetProcAddress(b"eglQueryDevicesEXT"), ctypes.c_int(0)
    query = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    return bool(address and query(address)(0, None, ctypes.byref(count)) and count.value)
