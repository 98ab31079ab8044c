"""Training on the exact likelihood. Not in the paper."""

from collections.abc import Iterable, Sequence

from cvae_grounding.core.batch import Captions, Visual
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.model.objective import Loss, Objective
from cvae_grounding.model.regions import kl_divergence
from cvae_grounding.model.self_critical import SelfCriticalObjective


class MarginalObjective(Objective):
    """ce + posterior + prior_weight · prior, each a mean over words.

        ce = −log Σ_i p(z_t = i) · p(y_t | z_t = i)     exact, by the word table
        posterior                                       q's own loss, if it has one
        prior = KL(q ‖ p)                               the prior learns from q, and not q from it

    There is no ELBO, no λ and no β. The likelihood does not involve q, so with a posterior that has
    no loss of its own, ground by `p` or `posterior`.

    Args:
        self_critical_from: From this 0-based epoch on, train only the captioner, by SCST with the
            `mean` baseline at temperature 0.5.
        prior_weight: How much the prior learns from q.
    """

    def __init__(self, self_critical_from: int | None = None, prior_weight: float = 0.0) -> None:
        self.self_critical_from = self_critical_from
        self.prior_weight = prior_weight
        self._self_critical = SelfCriticalObjective(baseline="mean", temperature=0.5)

    def prepare(self, corpus: Iterable[Sequence[Sequence[int]]]) -> None:
        if self.self_critical_from is not None:
            self._self_critical.prepare(corpus)

    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        if self.self_critical_from is not None and epoch >= self.self_critical_from:
            return self._self_critical(network, visual, captions, epoch, beta)
        return self._likelihood_loss(network(network.encoder(visual), captions))

    def validation_loss(self, alignments: Alignments, epoch: int, beta: float) -> Loss:
        return self._likelihood_loss(alignments)

    def _likelihood_loss(self, alignments: Alignments) -> Loss:
        captions, posterior = alignments.captions, alignments.network.posterior
        terms = {"ce": -alignments.marginal_log_likelihood.mean()}
        total = terms["ce"]
        if (contrast := posterior.own_loss(alignments.scene, captions)) is not None:
            terms["posterior"], total = contrast, total + contrast
        if self.prior_weight:
            terms["prior"] = kl_divergence(alignments.q.detach(), alignments.prior).mean()
            total = total + self.prior_weight * terms["prior"]
        return Loss(total, len(captions.owner), terms)
