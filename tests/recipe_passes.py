"""Single passes through parts and recipes, outside the training loop."""

import torch

import gadkit
from gadkit.hooks import State
from gadkit.training import Schema


def state_of(relations, labels, targets=None, **values):
    labels, everyone = torch.as_tensor(labels), torch.arange(len(labels))
    targets = everyone if targets is None else torch.as_tensor(targets)
    return State(values, relations, relations, labels, everyone[labels >= 0], targets, (), 0)


def network_on(graph, name, **settings):
    """A detector's untrained network, and the state that its passes start from."""
    schema = Schema.of(graph)
    network = gadkit.detector(name, **settings).unbuilt_network(schema)
    network.build(schema, 0)
    return network, network.prepare(schema.align(graph), schema, 0, for_training=True)


def scoring_by_inputs(sampler, state):
    """The sampler, built with a scorer whose logits are the two columns of h."""
    sampler.build(state)
    with torch.no_grad():
        sampler.scorer.weight.copy_(torch.eye(2))
        sampler.scorer.bias.zero_()
    return sampler
