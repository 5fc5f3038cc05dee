"""Finding, fetching and keeping models."""

import os

# huggingface_hub reads this once, when it is first imported. Without it, it reports on its use.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
