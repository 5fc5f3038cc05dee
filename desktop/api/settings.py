"""What the API does for its clients. A key is part of the stored format, and is never renamed."""

from desktop.store.settings import Setting

# The model that answers to names that no installed model has. With none, they get 404.
FALLBACK_MODEL = Setting("api.fallback_model", str, "")
SAVES_PREFIXES = Setting("api.saves_prefixes", bool, True)
