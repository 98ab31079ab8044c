"""A `Dataset` as a user would write one."""

import torch

import cvae_grounding as cg

NOUNS = ("dog", "cat", "ball", "tree", "car", "bird")
BOXES = torch.tensor([[0.0, 0, 29, 29], [30, 0, 59, 29], [60, 0, 89, 29]])


class Toys(torch.utils.data.Dataset):
    """Three regions, each a noisy one-hot vector of its noun. The caption names one of them."""

    def __init__(self, count: int, first: int = 0):
        self.seeds = range(first, first + count)

    def __len__(self):
        return len(self.seeds)

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(self.seeds[index])
        things = torch.randperm(len(NOUNS), generator=generator)[:3]
        noise = 0.05 * torch.randn(3, len(NOUNS), generator=generator)
        features = cg.Features((90, 30), BOXES, torch.eye(len(NOUNS))[things] + noise)
        named = self.seeds[index] % 3
        noun = NOUNS[things[named]]
        return features, cg.Sentence(("a", noun), (cg.Mention(1, noun, BOXES[[named]]),))
