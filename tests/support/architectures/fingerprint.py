"""Comparing replies from random weights, where near ties make the tokens themselves unreliable.

The seed alone chooses the reply. What is compared is the log probability that the model gave
each of its tokens, which depends on everything in the cache.
"""

import numpy as np

from backends.protocol.sampling_params import Sampling

_LETTERS = range(64, 90)  # a to z, in both tiny tokenizers
# float32 rounds away the logit beside such a bias, so the letters tie exactly.
SCRIPTED = Sampling(temperature=1, top_p=1, min_p=0, logit_bias=dict.fromkeys(_LETTERS, 2.0**40))


def scripted(max_tokens=8, **options):
    """The options of a request whose `distance` from another can be taken."""
    return {"sampling": SCRIPTED, "max_tokens": max_tokens, "token_probs": True} | options


def distance(first, second):
    """The largest difference in log probability between two completions."""
    assert first.tokens == second.tokens
    return float(np.abs(np.log(first.trace.probs) - np.log(second.trace.probs)).max())
