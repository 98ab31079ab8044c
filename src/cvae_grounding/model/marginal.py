"""Training on the exact likelihood. Not in the paper."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from cvae_grounding.core.batch import Captions, Visual
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.model.objective import Loss, Objective
from cvae_grounding.model.regions import kl_divergence
from cvae_grounding.model.self_critical import SelfCriticalObjective
from cvae_grounding.model.supervision import instance_loss, with_clutter


class MarginalObjective(Objective):
    """ce + posterior + penalty + boxes + prior_weight · prior, each a mean over words.

        ce          −log Σ_i p(z_t = i) · p(y_t | z_t = i), which the word table gives exactly
        posterior   q's own loss, if it has one
        penalty     q's cost on its weights, divided by the number of training captions
        boxes       q's loss on true boxes, if the user has given some
        prior       KL(q ‖ p), by which p learns from q, and not q from p

    There is no ELBO, no λ and no β. The likelihood does not involve q, so with a posterior that has
    no loss of its own, ground by `p` or `posterior`.

    Args:
        self_critical_from: From this 0-based epoch on, train only the captioner, by SCST with the
            `mean` baseline at temperature 0.5.
        prior_weight: How much the prior learns from q.
        invention_cost: That of `SelfCriticalObjective`.
    """

    def __init__(
        self,
        self_critical_from: int | None = None,
        prior_weight: float = 0.0,
        invention_cost: float = 0.0,
    ) -> None:
        self.self_critical_from = self_critical_from
        self.prior_weight = prior_weight
        self.invention_cost = invention_cost
        self._self_critical = SelfCriticalObjective(
            baseline="mean", temperature=0.5, invention_cost=invention_cost
        )
        self._captions = 1

    def prepare(self, corpus: Iterable[Sequence[Sequence[int]]]) -> None:
        pictures = list(corpus)
        self._captions = sum(map(len, pictures))
        if self.self_critical_from is not None:
            self._self_critical.prepare(pictures)

    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        if self.self_critical_from is not None and epoch >= self.self_critical_from:
            return self._self_critical(network, visual, captions, epoch, beta)
        terms = self._terms(network(network.encoder(visual), captions))
        if captions.queries is not None and (penalty := network.posterior.penalty()) is not None:
            phrases_per_word = len(captions.queries.rows) / len(captions.owner)
            terms["penalty"] = penalty * phrases_per_word / self._captions
        if boxed := captions.boxed:
            scores = network(network.encoder(with_clutter(boxed.visual)), boxed.captions)
            terms["boxes"] = instance_loss(scores.q_of_phrases, boxed) / len(captions.owner)
        return self._sum(terms, captions)

    def validation_loss(self, alignments: Alignments, epoch: int, beta: float) -> Loss:
        return self._sum(self._terms(alignments), alignments.captions)

    def _terms(self, alignments: Alignments) -> dict[str, Tensor]:
        terms = {"ce": -alignments.marginal_log_likelihood.mean()}
        contrast = alignments.network.posterior.own_loss(alignments.scene, alignments.captions)
        if contrast is not None:
            terms["posterior"] = contrast
        if self.prior_weight:
            terms["prior"] = kl_divergence(alignments.q.detach(), alignments.prior).mean()
        return terms

    def _sum(self, terms: dict[str, Tensor], captions: Captions) -> Loss:
        weighted = [t * self.prior_weight if name == "prior" else t for name, t in terms.items()]
        return Loss(torch.stack(weighted).sum(), len(captions.owner), terms)
