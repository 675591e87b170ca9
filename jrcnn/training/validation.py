"""Loss and mAP on the validation photos, from one pass through the backbone."""

from collections.abc import Callable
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
from jrcnn.data.inspection import size_of
from jrcnn.data.order import single_pass
from jrcnn.data.prefetch import prefetch
from jrcnn.evaluation.analysis import proposal_ranks
from jrcnn.evaluation.scores import Results, evaluate
from jrcnn.inference.batching import to_prediction
from jrcnn.model.detections import Details, details_of, find
from jrcnn.model.faster_rcnn import FasterRCNN, Params, run_first_stage
from jrcnn.model.losses import image_losses
from jrcnn.padded import Batch
from jrcnn.parallel import DataParallel
from jrcnn.training.plan import Plan


class Validation(NamedTuple):
    loss: float
    results: Results


class Validator:
    def __init__(self, plan: Plan, data: BatchLoader, parallel: DataParallel) -> None:
        self.data, self._plan, self._parallel = data, plan, parallel
        self._batch_size = plan.batch_size // plan.config.train.accumulate
        config = replace(plan.config.train.loss, dropout=0.0)
        self._step = parallel.map(partial(_validation_step, plan.model, config))

    def __call__(self, params: Params, must_stop: Callable[[int], bool]) -> Validation | None:
        """Each host loads its share, and gets every result. None if it had to stop."""
        data, plan = self.data, self._plan
        losses = np.zeros(len(data.records))
        predictions: list[Any] = [None] * len(data.records)
        ranks = predictions.copy()
        groups = list(single_pass(data.canvases, self._batch_size))
        batches = zip(groups, prefetch(self._load, groups), strict=True)
        progress = tqdm(batches, "validating", len(groups), leave=False, disable=None)
        for count, (indices, batch) in enumerate(progress, 1):
            if must_stop(count):
                return None
            loss, found = jax.device_get(self._step(params, batch))
            for row, i in enumerate(indices):
                size = size_of(data.records[i])
                losses[i] = loss[row]
                each = to_prediction(found, row, plan.resize.size(size), size, plan.classes)
                predictions[i], ranks[i] = (
                    each.plain,
                    proposal_ranks(data.records[i], each.proposals),
                )
        scores = evaluate(data.records, predictions, plan.classes, plan.config.data.metric)
        return Validation(float(losses.mean()), Results(scores, plan.classes, predictions, ranks))

    def _load(self, indices: list[int]) -> Batch:
        # Repeats fill a short batch; their results are not read.
        batch = np.resize(indices, self._batch_size).tolist()
        return self._parallel.split(self.data.load(self._parallel.share(batch)))


def _validation_step(
    model: FasterRCNN, config: LossConfig, params: Params, batch: Batch
) -> tuple[Array, Details]:
    first = run_first_stage(model, params, batch.images, batch.sizes)
    keys = jnp.full(len(batch.images), jax.random.key(0))  # the loss moves only with the weights
    losses = image_losses(model, config, params, first, batch.truth, keys)
    return losses.total, details_of(find(model, params, first))
