"""Follows Keras's `fit`, on either backend."""

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np

from ...arrays import Array
from ..adapter import Setup, Subject
from ..diary import Diary, Moved, Row, Start
from ..motion import Motion, sample_of
from ..saves import announcing
from ..step import MOST_VALUES, Step
from .compiled import read_optimizer
from .subject import subject
from .variables import Variables


def follow(diary: Diary) -> None:
    fit = keras.Model.fit

    def followed(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            not getattr(model, "loss", True)
            and type(model).train_step is not keras.Model.train_step
        ):
            # A loop of the user's own is for its backend to follow.
            return fit(model, *args, **kwargs)
        model.steps_per_execution = 1  # which computes the same, a batch at a time
        call = inspect.signature(fit).bind(model, *args, **kwargs)
        theirs = call.arguments.get("callbacks") or []
        theirs = getattr(theirs, "callbacks", theirs)
        call.arguments["callbacks"] = [_Fit(diary), *keras.tree.flatten(theirs)]
        # On PyTorch, the follower of hand-written loops is to stand aside.
        was, diary.busy = diary.busy, True
        try:
            return fit(*call.args, **call.kwargs)
        finally:
            diary.busy = was

    keras.Model.fit = followed
    for name in ("save", "save_weights"):
        setattr(keras.Model, name, announcing(getattr(keras.Model, name), "filepath"))


def _numpy(value: Any) -> Array:
    array: Array = np.array(keras.ops.convert_to_numpy(value))
    return array


class _Fit(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, diary: Diary) -> None:
        super().__init__()
        self._diary, self._batches, self._kept = diary, list[Any](), 0
        self._gradients: dict[int, tuple[Any, Any]] = {}
        """The norm and a sample of each weight's latest gradient, by the weight's id."""

    def on_train_begin(self, logs: object = None) -> None:
        model = self.model
        if self._diary.follower:  # the first `fit` is the one that is judged
            self._diary.end(None)
        with self._diary.at_work():
            self._start = [(weight, _numpy(weight)) for weight in model.weights]
            weights = model.trainable_variables
            self._motions = {id(weight): Motion(True) for weight in weights}
            self._values = {id(weight): _sampled(weight) for weight in weights}
            self._matrices = {id(x) for x in weights if x.ndim > 1 and self._values[id(x)].any()}
            self._optimizer = model.optimizer and read_optimizer(model.optimizer)
            model.train_function = partial(self._train, model.train_function)
            if self._optimizer:
                self._optimizer.apply = partial(self._apply, self._optimizer.apply)

    def _train(self, train: Callable[..., Any], *args: Any) -> Any:
        *state, data = args
        batches = self._keeping(data)
        return train(*state, list(batches) if isinstance(data, list) else batches)

    def _keeping(self, batches: Any) -> Iterator[Any]:
        for batch in batches:
            parts = [x for x in keras.tree.flatten(batch) if x is not None]
            self._examples += len(parts[0])
            if len(self._batches) < self._diary.most_batches and self._kept < MOST_VALUES:
                self._kept += sum(int(np.prod(part.shape)) for part in parts)
                self._batches.append(
                    keras.tree.map_structure(lambda x: x if x is None else _numpy(x), batch)
                )
            yield batch

    def _apply(self, apply: Callable[..., Any], grads: Any, trainable_variables: Any = None) -> Any:
        weights = trainable_variables or self._model.trainable_variables
        ops, pairs = keras.ops, zip(weights, grads, strict=True)
        wide = {id(weight): ops.cast(x, "float32") for weight, x in pairs if x is not None}
        figures = [(ops.sqrt(ops.sum(x * x)), sample_of(x)) for x in wide.values()]

        def keep(found: Any) -> None:
            self._gradients |= zip(wide, found, strict=True)

        if keras.backend.backend() == "jax":  # where this is only traced, once
            from ..jax.script import when_computed

            when_computed(keep, figures)
        else:
            keep(figures)
        return apply(grads, trainable_variables)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._examples, self._before = 0, (0, 0.0)

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        self._rate = float(_numpy(self.model.optimizer.learning_rate)) if self._optimizer else None

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        diary, weights = self._diary, self.model.trainable_variables
        with diary.at_work():
            diary.follower = self
            # Keras logs the mean over the epoch so far.
            (examples, total), mean = self._before, float(logs.get("loss", np.nan))
            self._before = self._examples, mean * self._examples
            loss = (self._before[1] - total) / (self._examples - examples)
            moved = {id(weight): self._moved(weight) for weight in weights}
            row = Row(
                diary.step,
                loss,
                {self._motions[key]: x for key, x in moved.items()},
                {(0, 0): self._rate},
            )
            diary.write(row, [self._motions[key] for key in self._matrices])
            if diary.full:
                diary.end(None)
            if diary.due:
                self._snapshot()

    def _moved(self, weight: Any) -> Moved:
        key, motion = id(weight), self._motions[id(weight)]
        before, self._values[key] = self._values[key], _sampled(weight)
        norm, gradient = map(_numpy, self._gradients.get(key, (0.0, 0.0)))
        motion.push(gradient)
        return Moved(float(norm), motion.update(before, self._values[key], float(norm), self._rate))

    def _subject(self) -> Subject:
        model = self.model
        batches = (_trimmed(batch, bool(model.loss)) for batch in self._batches)
        return subject(model, next(batches), Setup(seed=self._diary.seed, step=Step(batches)))

    @cached_property
    def _running(self) -> Subject:
        return self._subject()

    def _snapshot(self) -> None:
        self._diary.trace(self._running, "pass")  # code has a pass take the weights as they are now

    def rewound(self) -> Start:
        model = self.model
        self._snapshot()
        for weight, values in self._start:
            weight.assign(values)
        named = Variables(model).parameters.items()
        motions = {name: self._motions[id(x)] for name, x in named if id(x) in self._motions}
        optimizers = [(type(self._optimizer).__name__, [list(motions.values())])]
        return Start(self._subject(), {}, motions, optimizers if self._optimizer else [], "")


def _sampled(weight: Any) -> Array:
    return _numpy(sample_of(weight.value)).astype(np.float64)


def _trimmed(batch: Any, scored: bool) -> object:
    """A batch without the targets and the weights that it lacks, or that no loss would take."""
    parts = [x for x in keras.utils.unpack_x_y_sample_weight(batch) if x is not None]
    return tuple(parts) if scored else parts[0]
