"""One adaptive test stepped by hand, for a made-up examinee of ability 0.8."""

from pathlib import Path

import numpy as np

import shadowcat as sc

model = sc.load(Path(__file__).parents[1] / "models/science")
uniforms = np.random.default_rng(1).random(len(model.pool))
drawn = model.pool.bank.draw_scores(np.array([0.8]), uniforms)
scores = dict(zip(model.pool.ids, drawn, strict=True))

session = model.start(seed=1)
while not session.done:
    item = session.item
    session.answer(item, score=scores[item])
    estimate = session.estimate
    print(f"{item}  score {scores[item]}  θ {estimate.theta:5.2f} ± {estimate.se:.2f}")
