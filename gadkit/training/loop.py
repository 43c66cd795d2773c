"""The one training loop. It knows no method."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from gadkit.errors import InputError
from gadkit.hooks import Count, NonNegative, Part, Positive
from gadkit.parts import Scaling
from gadkit.progress import progress_bar
from gadkit.training.checkpoint import Checkpoint
from gadkit.training.metrics import Metric, Validation
from gadkit.training.model_file import tensors_under
from gadkit.training.network import Network
from gadkit.training.randomness import generators
from gadkit.training.strategies import Strategy


@dataclass(frozen=True)
class TrainingSettings:
    """The settings of every recipe. A detector's own subclass adds to them and changes their defaults."""

    epochs: Count = 100
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 0.0
    # Epochs without a better validation metric before training stops.
    patience: Count | None = None
    select_by: Metric = "auroc"
    validate_every: Count = 1
    scaling: Scaling = "robust"


@dataclass
class _Progress:
    done: int = 0
    stopped: bool = False
    best_metric: float = -math.inf
    best_epochs: int = 0


def train(
    strategy: Strategy,
    validation: Validation | None,
    settings: TrainingSettings,
    epochs: int,
    checkpoint: Checkpoint,
    show_progress: bool = False,
) -> int:
    """Leaves the network at its best validated epoch, or its last, and returns how many epochs that took."""
    network, run = strategy.network, _Run(strategy, optimiser_for(strategy.network, settings))
    if saved := checkpoint.read():
        run.restore(saved)
    progress, schedule, unread = run.progress, network.recipe.schedule, list[Tensor]()
    with progress_bar("Training", epochs - progress.done, show_progress) as advance:
        while progress.done < epochs and not progress.stopped:
            if schedule:
                _set_learning_rate(run.optimiser, settings.learning_rate * schedule(progress.done))
            unread.append(train_epoch(strategy, run.optimiser, progress.done))
            done = progress.done = progress.done + 1
            validates = validation is not None and (done % settings.validate_every == 0 or done == epochs)
            # Reading a loss would make the host wait for a GPU.
            if validates or done == epochs or unread[0].is_cpu:
                run.check(torch.stack(unread).tolist())
                unread.clear()
            if validation is None:
                progress.best_epochs = done
            elif validates and not progress.stopped:
                with torch.no_grad():
                    metric = validation.measure(strategy.scores(validation.nodes), settings.select_by)
                run.judge(metric, settings.patience)
            best = f"best validation {settings.select_by} {max(progress.best_metric, 0):.4f}" if validation else ""
            advance(", ".join(filter(None, ["" if run.loss is None else f"loss {run.loss:.4g}", best])))
            checkpoint.write(run.tensors, final=progress.stopped or done == epochs)
    if run.best_weights:
        network.load_state_dict(run.best_weights)
    if any(type(part).finish is not Part.finish for part in network.slots.values()):
        with torch.no_grad():
            strategy.finish()
    return progress.best_epochs


def train_epoch(strategy: Strategy, optimiser: Optimizer, epoch: int) -> Tensor:
    """Returns the mean loss of the epoch's steps, which is the same on every rank."""
    strategy.network.train()
    losses = []
    for loss in strategy.losses(epoch):
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.detach())
    strategy.end_epoch(epoch)
    mean = torch.stack(losses).mean()
    return mean if strategy.ranks is None else strategy.ranks.gather(mean[None], [1] * strategy.ranks.size).mean()


def optimiser_for(network: Network, settings: TrainingSettings) -> Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if not parameters:
        raise InputError("The recipe has no parameters to train.")
    return network.recipe.optimiser(parameters, lr=settings.learning_rate, weight_decay=settings.weight_decay)


def _set_learning_rate(optimiser: Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


class _Run:
    """All that the rest of a training depends on."""

    def __init__(self, strategy: Strategy, optimiser: Optimizer) -> None:
        self.network, self.optimiser, self.generators = strategy.network, optimiser, generators(strategy.device)
        self.progress, self.best_weights = _Progress(), dict[str, Tensor]()
        self.loss: float | None = None

    def check(self, losses: list[float]) -> None:
        """Takes the losses of the latest epochs. One that is not finite ends the training."""
        self.loss = losses[-1]
        for epoch, loss in enumerate(losses, self.progress.done - len(losses) + 1):
            if not math.isfinite(loss):
                if not self.best_weights:
                    raise InputError(
                        f"The loss became {loss} in epoch {epoch}. Lower learning_rate, or scale the features."
                    )
                self.progress.stopped = True

    def judge(self, metric: float, patience: int | None) -> None:
        progress = self.progress
        if metric > progress.best_metric:
            progress.best_metric, progress.best_epochs = metric, progress.done
            self.best_weights = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        progress.stopped = progress.done - progress.best_epochs >= (patience or math.inf)

    def tensors(self) -> dict[str, Tensor]:
        groups: dict[str, dict[Any, Tensor]] = {
            "network": self.network.state_dict(),
            "best": self.best_weights,
            "optimiser": {
                f"{number}.{name}": torch.as_tensor(value)
                for number, state in self.optimiser.state_dict()["state"].items()
                for name, value in state.items()
                if value is not None
            },
            "random": dict(enumerate(generator.get_state() for generator in self.generators)),
        }
        numbers = {name: torch.tensor(value, dtype=torch.float64) for name, value in vars(self.progress).items()}
        return numbers | {f"{group}.{name}": each for group, some in groups.items() for name, each in some.items()}

    def restore(self, saved: dict[str, Tensor]) -> None:
        self.progress = _Progress(**{name: type(value)(saved[name]) for name, value in vars(self.progress).items()})
        # For what parts derive from the number of the epoch. Their buffers are overwritten next.
        for epoch in range(self.progress.done):
            for part in self.network.slots.values():
                part.end_epoch(epoch)
        self.network.load_state_dict(tensors_under("network.", saved))
        self.network.all_started()
        self.best_weights = tensors_under("best.", saved)
        states = tensors_under("optimiser.", saved)
        numbers = {name.partition(".")[0] for name in states}
        by_parameter = {int(number): tensors_under(f"{number}.", states) for number in numbers}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": by_parameter})
        for number, generator in enumerate(self.generators):
            generator.set_state(saved[f"random.{number}"].clone())
