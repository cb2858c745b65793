import dataclasses

import numpy as np
import pytest
import toy

from wel_jax import WelError, read_annotations
from wel_jax.members import views


@pytest.fixture(scope="module")
def data():
    return read_annotations(toy.judgements())


def test_random_views_draw_each_judgement_equally_often(data):
    drawn = np.stack([view.labels for view in views.draw("random", data, 2000, 0)])
    assert abs(drawn.mean(0) - data.soft).max() < 0.05
    assert not drawn[:, data.soft == 0].any()
    assert (drawn[1] == views.draw("random", data, 2, 0)[1].labels).all()
    assert (drawn[1] != views.draw("random", data, 2, 1)[1].labels).any()


def test_topann_views_are_the_busiest_annotators(data):
    found, rows = views.draw("topann", data, 10, 0), toy.judgements()
    assert len(found) == 4
    for person, view in enumerate(found):
        said = {data.ids[i]: data.classes[c] for i, c in zip(view.items, view.labels.argmax(1))}
        assert said == {r["id"]: r["label"] for r in rows if r["annotator"] == f"p{person}"}
    with pytest.raises(WelError, match="do not name"):
        views.draw("topann", dataclasses.replace(data, annotator=None, annotators=None), 2, 0)
