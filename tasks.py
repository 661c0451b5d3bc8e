from nox_tiers.tasks import namespace

__all__ = ["namespace"]
