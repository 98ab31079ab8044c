from types import SimpleNamespace

import torch

from cvae_grounding.core.batch import Boxed, Visual
from cvae_grounding.model.posterior import PhraseScores
from cvae_grounding.model.supervision import instance_loss


def test_a_hit_rises_and_a_miss_falls_while_crowds_and_padding_teach_nothing():
    near, miss, in_crowd, padding = [0, 0, 21, 19], [30, 0, 49, 19], [70, 5, 79, 14], [0, 0, 19, 19]
    boxes, mask = torch.tensor([[near, miss, in_crowd, padding]]).float(), torch.arange(4)[None] < 3
    visual = Visual(boxes, mask, boxes, torch.tensor([[100.0, 20.0]]), mask * 0, torch.ones(1))
    captions = SimpleNamespace(queries=SimpleNamespace(owner=torch.tensor([0])))
    edges = torch.tensor([[[0, 0, 0.2, 1], [0.6, 0, 1, 1]]])
    boxed = Boxed(visual, captions, edges, torch.tensor([[False, True]]), 1.0)
    total, shifts = (torch.zeros(shape, requires_grad=True) for shape in ((1, 4), (1, 4, 4)))
    instance_loss(PhraseScores.of(total)._replace(shifts=shifts), boxed).backward()
    assert total.grad.sign().tolist() == [[-1, 1, 0, 0]]
    assert shifts.grad[0, 0, 2] > 0  # its right edge moves in
    assert not shifts.grad[0, 1:].any()

    inside_out = torch.tensor([0.7, 0, -0.7, 0]).repeat(1, 4, 1).requires_grad_()
    instance_loss(PhraseScores.of(total)._replace(shifts=inside_out), boxed).backward()
    assert inside_out.grad[0, 0, ::2].sign().tolist() == [1, -1]  # it is drawn back
