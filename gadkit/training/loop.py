"""The one training loop. It knows no method."""

import math
from dataclasses import dataclass

import torch

from gadkit.errors import InputError
from gadkit.hooks import Count, NonNegative, Part, Positive, State
from gadkit.parts import Scaling
from gadkit.progress import progress_bar
from gadkit.training.metrics import Metric, Validation
from gadkit.training.network import Network
from gadkit.training.optimiser import Adam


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


def train(
    network: Network,
    prepared: State,
    validation: Validation | None,
    settings: TrainingSettings,
    epochs: int,
    progress: bool = False,
) -> int:
    """Leaves the network at its best validated epoch, or its last, and returns how many epochs that took."""
    optimiser = optimiser_for(network, settings)
    schedule = network.recipe.schedule or (lambda epoch: 1.0)
    best_metric, best_epochs, best_weights = -math.inf, 0, None
    with progress_bar("Training", epochs, progress) as advance:
        for done in range(1, epochs + 1):
            optimiser.learning_rate = settings.learning_rate * schedule(done - 1)
            loss = train_epoch(network, prepared, optimiser, done - 1)
            if not math.isfinite(loss):
                if best_weights is not None:
                    break
                raise InputError(f"The loss became {loss} in epoch {done}. Lower learning_rate, or scale the features.")
            if validation is None:
                best_epochs = done
                advance(f"loss {loss:.4g}")
                continue
            if done % settings.validate_every == 0 or done == epochs:
                with torch.no_grad():
                    metric = validation.measure(network.scores(prepared, validation.nodes), settings.select_by)
                if metric > best_metric:
                    best_metric, best_epochs = metric, done
                    best_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
                elif done - best_epochs >= (settings.patience or math.inf):
                    break
            advance(f"loss {loss:.4g}, best validation {settings.select_by} {max(best_metric, 0):.4f}")
    if best_weights is not None:
        network.load_state_dict(best_weights)
    if any(type(part).finish is not Part.finish for part in network.slots.values()):
        with torch.no_grad():
            network.outputs(prepared, finish=True)
    return best_epochs


def train_epoch(network: Network, prepared: State, optimiser: Adam, epoch: int) -> float:
    """Returns the mean loss of the epoch's steps."""
    network.train()
    losses = []
    for targets in network.batches(prepared):
        loss = network.objective(prepared, targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    for part in network.slots.values():
        part.end_epoch(epoch)
    return float(torch.stack(losses).mean())


def optimiser_for(network: Network, settings: TrainingSettings) -> Adam:
    return Adam(network.parameters(), settings.learning_rate, settings.weight_decay)
