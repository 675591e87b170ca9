"""A training run, from its config to its model file."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path

import jax

from jrcnn.cache import cache_compilations
from jrcnn.config import Config
from jrcnn.data.order import TrainingOrder
from jrcnn.data.prefetch import prefetch
from jrcnn.errors import InputError, some_of
from jrcnn.files import NO_ROOM
from jrcnn.inference.detector import Detector
from jrcnn.inference.model_file import FILE_NAME
from jrcnn.inference.opening import open_model
from jrcnn.messages import say
from jrcnn.model.losses import Losses
from jrcnn.model.parameters import init_params, param_shapes, unflatten
from jrcnn.padded import Batch
from jrcnn.parallel import DataParallel
from jrcnn.training import hosts
from jrcnn.training.divergence import SkippedSteps
from jrcnn.training.fine_tuning import params_from
from jrcnn.training.optimizer import make_optimizer, make_schedule
from jrcnn.training.outputs import Outputs, open_outputs, trained_model
from jrcnn.training.plan import Plan, make_plan
from jrcnn.training.signals import deferred_signals
from jrcnn.training.step import TrainState, initial_state, train_step
from jrcnn.training.validation import Validator
from jrcnn.training.workdir import differences, earlier_choices

STEPS_BETWEEN_POLLS = 10  # several hosts must agree to stop, and agreeing waits for the devices


def train(config: Config, workdir: str | PathLike) -> Detector:
    """Trains on all devices, resuming from the checkpoint in `workdir` if there is one.

    `workdir` gets `model.safetensors`, `best.safetensors`, `metrics.jsonl`, `checkpoints/`,
    `run.json`, and drawn validation photos in `examples/`. Ctrl-C and SIGTERM take effect once the
    run has been saved. For several hosts, call `jax.distributed.initialize` first.
    """
    cache_compilations()
    workdir = Path(workdir).expanduser()
    try:
        plan = _agreed_plan(config, workdir)
        with ExitStack() as stack:
            with hosts.together():
                first = hosts.is_first()
                outputs = stack.enter_context(open_outputs(workdir, plan)) if first else None
            run = _Run(plan, outputs)
            with deferred_signals() as run.signalled:
                finished = run.finish()
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"{workdir}: no room to write ({error.strerror}); the last good checkpoint is kept, so "
            "free some space and run the same command again"
        ) from error
    if not finished:  # the signal came to another host, or its handler let us go on
        raise KeyboardInterrupt
    return Detector(trained_model(plan, run.state.params))


def _agreed_plan(config: Config, workdir: Path) -> Plan:
    with hosts.together():
        earlier = earlier_choices(workdir) if hosts.is_first() else {}
    earlier = hosts.exchange(earlier)[0]
    with hosts.together():
        plan = make_plan(config, jax.device_count(), earlier)
    readable = [len(data.records) for data in (plan.train_data, plan.val_data) if data]
    shared = {"readable photos": readable, "validation interval": plan.eval_every}
    first, *others = hosts.exchange(plan.identity() | shared)
    for number, other in enumerate(others, 1):
        if changes := differences(first, other):
            raise InputError(f"host {number} differs from host 0 ({some_of(changes)}); align them")
    return plan


class _Run:
    """Every host takes the same steps. Only the first has `outputs`."""

    def __init__(self, plan: Plan, outputs: Outputs | None) -> None:
        self.plan, self.outputs = plan, outputs
        self.signalled: Callable[[], bool] = lambda: False
        self.config, self.parallel = plan.config.train, DataParallel(count=plan.num_devices)
        self.schedule = make_schedule(self.config, steps=plan.steps, batch_size=plan.batch_size)
        self.optimizer = make_optimizer(self.config, self.schedule)
        self.order = TrainingOrder(plan.train_data.canvases, plan.batch_size, self.config.seed)
        self.validator = Validator(plan, plan.val_data, self.parallel) if plan.val_data else None
        self.skipped = SkippedSteps(plan.steps)
        with hosts.together():
            state = self._first_state(outputs) if outputs else None
        self.state = self.parallel.from_first_host(state, self._state_shapes)
        self.start = int(self.state.step)

    def finish(self) -> bool:
        """Whether the run came to its end, rather than to a signal."""
        if not self._take_steps():
            return False
        with hosts.together():
            if self.outputs:
                self.outputs.checkpoints.wait()
                self.outputs.write_model(self.state.params)
                say(f"wrote {self.outputs.workdir / FILE_NAME}")
        return self._validate(self.plan.steps)

    def _state_shapes(self) -> TrainState:
        state_of = partial(initial_state, self.plan.model, self.config, self.optimizer)
        return jax.eval_shape(state_of, unflatten(param_shapes(self.plan.model)))

    def _first_state(self, outputs: Outputs) -> TrainState:
        model, key = self.plan.model, jax.random.key(self.config.seed)
        if step := outputs.checkpoints.latest_step():
            say(f"resuming after step {step}")
            return outputs.checkpoints.restore(self._state_shapes())
        if self.config.init:
            trained = open_model(self.config.init, model.backbone)
            params = params_from(trained, model, self.plan.classes, key)
        else:
            params = init_params(model, key, self.config.pretrained)
        return initial_state(model, self.config, self.optimizer, params)

    def _take_steps(self) -> bool:
        plan, running = self.plan, None
        update = self.parallel.update(partial(train_step, plan.model, self.config, self.optimizer))
        validated = hosts.exchange(self.outputs and self.outputs.is_validated(self.start))[0]
        if self._validates_at(self.start) and not validated and not self._validate(self.start):
            return False
        batches = prefetch(self._load, range(self.start, plan.steps))
        for step, batch in enumerate(batches, self.start + 1):
            previous = running
            self.state, running = update(self.state, batch)
            # Waiting for the step before, not this one, leaves the devices with work to do.
            if previous is not None:
                self._count(step - 1, previous)
            stop, validate = self._must_stop(step), self._validates_at(step)
            save = step == plan.steps or (self.outputs and self.outputs.checkpoints.is_due(step))
            if stop or validate or save:
                self._count(step, running)
                running = None
            stop = stop or (validate and not self._validate(step))
            if stop or save:
                self._save(step, stop)
            if stop:
                return False
        return True

    def _load(self, step: int) -> Batch:
        data, order = self.plan.config.data, self.order
        flips = order.flips(step) & data.flip
        draws = order.indices(step), flips, order.shrinks(step, data.min_scale)
        return self.parallel.split(self.plan.train_data.load(*map(self.parallel.share, draws)))

    def _count(self, step: int, losses: Losses) -> None:
        losses = jax.device_get(losses)
        photos = []
        if not math.isfinite(losses.total):
            photos = [
                self.plan.train_data.records[i].photo_name for i in self.order.indices(step - 1)
            ]
        if self.outputs:
            self.outputs.log.count_step(step, losses, skipped=photos)
            if step % self.config.log_every == 0 or step == self.plan.steps:
                self.outputs.log.write_training(step, float(self.schedule(step - 1)))
        if photos:
            self.skipped.add(step)

    def _save(self, step: int, stopping: bool) -> None:
        # After a skipped step the weights may have diverged, and must not replace good ones.
        if self.outputs and (step not in self.skipped or step == self.plan.steps):
            self.outputs.checkpoints.save(step, self.state)
            if stopping:
                say(f"saving step {step}; the same command resumes from it")
                self.outputs.checkpoints.wait()

    def _must_stop(self, count: int) -> bool:
        polls = jax.process_count() == 1 or count % STEPS_BETWEEN_POLLS == 0
        return polls and any(hosts.exchange(self.signalled()))

    def _validates_at(self, step: int) -> bool:
        return 0 < step < self.plan.steps and step % self.plan.eval_every == 0

    def _validate(self, step: int) -> bool:
        """Whether no signal cut it short."""
        if self.validator is None:
            if self.outputs:
                self.outputs.write_report(step)
            return True
        result = self.validator(self.state.params, self._must_stop)
        if result and self.outputs:
            self.outputs.write_validation(step, result, self.state.params)
        return result is not None
