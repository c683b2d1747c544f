"""WebShop: find, configure and buy the product that an instruction describes."""

from rlkit.language.tasks.webshop.env import WebShop

__all__ = ["WebShop"]
