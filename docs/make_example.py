"""Draw the README's picture: `python docs/make_example.py`."""

import io
from pathlib import Path

import matplotlib.image
import numpy as np

import jaxnlm
from jaxnlm.plots.drawing import png

rng = np.random.default_rng(0)
arm, radius = np.arange(450) % 3, rng.uniform(0.1, 1, 450)
angle = 2 * np.pi * arm / 3 + 3 * radius + rng.normal(0, 0.55, 450)
X = {"east": radius * np.cos(angle), "north": radius * np.sin(angle)}
y = np.array(["ash", "birch", "cedar"])[arm]
model = jaxnlm.NLMClassifier().fit(X, y)
figures = jaxnlm.plots.regions(model, X, y), jaxnlm.plots.effects(model, X)
figures[1].set_figheight(figures[0].get_figheight())
images = [matplotlib.image.imread(io.BytesIO(png(figure))) for figure in figures]
matplotlib.image.imsave(Path(__file__).with_name("example.png"), np.hstack(images))
