"""Loss and mAP on the validation photos, from one pass through the backbone."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from jrcnn.config import LossConfig
from jrcnn.data.batches import BatchLoader
from jrcnn.data.order import single_pass
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Prediction
from jrcnn.evaluation.voc import Scores, evaluate
from jrcnn.inference.detector import to_prediction
from jrcnn.model.detections import detect_from
from jrcnn.model.faster_rcnn import FasterRCNN, Params, run_first_stage
from jrcnn.model.losses import image_losses
from jrcnn.padded import Batch, Detections
from jrcnn.training.parallel import DataParallel
from jrcnn.training.plan import Plan


class Validation(NamedTuple):
    loss: float
    scores: Scores
    predictions: list[Prediction]


class Validator:
    def __init__(self, plan: Plan, data: BatchLoader, parallel: DataParallel) -> None:
        self.data, self._plan, self._parallel = data, plan, parallel
        config = replace(plan.config.train.loss, dropout=0.0)
        self._step = parallel.map(partial(_validation_step, plan.model, config))

    def __call__(self, params: Params) -> Validation:
        data, classes = self.data, self._plan.classes
        losses = np.zeros(len(data.records))
        predictions: list[Any] = [None] * len(data.records)
        groups = list(single_pass(data.canvases, self._plan.batch_size))
        batches = zip(groups, prefetch(self._load, groups), strict=True)
        for indices, batch in tqdm(batches, "validating", len(groups), leave=False, disable=None):
            loss, found = self._parallel.join(self._step(params, self._parallel.split(batch)))
            for row, i in enumerate(indices):
                losses[i] = loss[row]
                predictions[i] = to_prediction(found, row, batch.sizes[row], data.sizes[i], classes)
        scores = evaluate(data.records, predictions, classes)
        return Validation(float(losses.mean()), scores, predictions)

    def _load(self, indices: list[int]) -> Batch:
        # Repeats fill a short batch; their results are not read.
        return self.data.load(np.resize(indices, self._plan.batch_size).tolist())


def _validation_step(
    model: FasterRCNN, config: LossConfig, params: Params, batch: Batch
) -> tuple[Array, Detections]:
    first = run_first_stage(model, params, batch.images, batch.sizes)
    keys = jnp.full(len(batch.images), jax.random.key(0))  # the loss moves only with the weights
    losses = image_losses(model, config, params, first, batch.truth, keys)
    return losses.total, detect_from(model, params, first)
