import numpy as np
import toy

from wel_jax.config.groups import TextPlan
from wel_jax.models.hub import load_pretrained
from wel_jax.models.text import clean, model_input, tokenize


def test_truncation_spares_the_short_side_and_the_last_turn(encoder):
    long, short = "old " * 900, "a very small new cider core"
    texts = [(long, short), (short, long), (long, "the", long, short), (short,)]
    corpus = tokenize(load_pretrained(str(encoder)).tokenizer, TextPlan(), texts)
    assert corpus.cut == 3
    assert corpus.lengths.tolist() == [128, 128, 128, 8]
    for ids in np.split(corpus.inputs, corpus.lengths.cumsum()[:-1]):
        assert short in " ".join(toy.WORDS[i] for i in ids)


def test_cleaning():
    tweet = "RT <user>: I don't &amp; won't #Brexit @you 100% http://t.co/x café مرحباً!"
    assert clean(tweet, "ascii") == "RT I dont wont caf"
    assert clean(tweet, "arabic") == "RT I dont wont caf مرحبا"
    assert clean("Grüße, 3× @du", "letters") == "Grüße"
    assert model_input(("a", "b", "c"), TextPlan(join="last")) == ("c",)
    assert model_input(("a", "", "c"), TextPlan(join="concat")) == ("a c",)
