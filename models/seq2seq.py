"""An LSTM encoder and decoder (Sutskever et al. 2014), at the size of a common Keras exercise."""

from .blocks import logits
from .layers import Embedding, Lstm
from .network import Network, Recipe, fork

_SOURCE_WORDS, _TARGET_WORDS, _LENGTH, _WIDTH = 6637, 8777, 18, 256

_ENCODER = (Embedding(_SOURCE_WORDS, _WIDTH, row=0), Lstm(_WIDTH, final_state=True))
_TARGET_SO_FAR = Embedding(_TARGET_WORDS, _WIDTH, row=1)

SEQ2SEQ = Network(
    "seq2seq",
    (2, _LENGTH),
    (fork(_TARGET_SO_FAR, _ENCODER), Lstm(_WIDTH), logits(_TARGET_WORDS)),
    Recipe(
        batch_size=128,
        cpu_batch_size=128,
        optimizer="rmsprop",  # Keras's, which has no momentum
        learning_rate=0.001,
        weight_decay=0.0,
        rmsprop_momentum=0.0,
        rmsprop_epsilon=1e-12,
        examples_per_epoch=307 * 128,
    ),
    vocabularies=(_SOURCE_WORDS, _TARGET_WORDS),
)

NETWORKS = (SEQ2SEQ,)
