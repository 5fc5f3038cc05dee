"""What the API does for its clients. A key is part of the stored format, and is never renamed."""

from desktop.store.settings import Setting, Settings

# The model that answers to names that no installed model has. With none, they get 404.
FALLBACK_MODEL = Setting("api.fallback_model", str, "")
SAVES_PREFIXES = Setting("api.saves_prefixes", bool, True)
_HAS_OFFERED_FALLBACK = Setting("api.has_offered_fallback", bool, False)


def offer_fallback(stored: Settings, model: str) -> bool:
    """Whether it became the fallback. That happens once, so that turning it off holds."""
    if stored.get(FALLBACK_MODEL) or stored.get(_HAS_OFFERED_FALLBACK):
        return False
    stored.set(FALLBACK_MODEL, model)
    stored.set(_HAS_OFFERED_FALLBACK, True)
    return True
