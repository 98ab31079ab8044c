"""Whether captions are grammatical, by a model that has no part in writing them.

RoBERTa reads a caption with one of its small words, or its full stop, hidden. If it finds that word
all but impossible there, the caption has a fault such as "two boys is", "a shorts" or "sits on a".
It does not notice nonsense that is well formed.
"""

from collections.abc import Sequence

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

JUDGE = "FacebookAI/roberta-base"
SMALL_WORDS = {".", "a", "an", "the", "is", "are", "and", "its", "his", "her", "their"}
LEAST_CHANCE = 0.01


@torch.inference_mode()
def ungrammatical(captions: Sequence[str]) -> list[bool]:
    tokenizer = AutoTokenizer.from_pretrained(JUDGE)
    model, verdicts = AutoModelForMaskedLM.from_pretrained(JUDGE), {}
    for caption in set(captions):
        ids = tokenizer(f"{caption.capitalize()}.", return_tensors="pt").input_ids[0]
        words = [tokenizer.decode(token).strip().lower() for token in ids]
        places = torch.tensor([n for n, word in enumerate(words) if word in SMALL_WORDS])
        rows, hidden = torch.arange(len(places)), ids.repeat(len(places), 1)
        hidden[rows, places] = tokenizer.mask_token_id
        chances = model.lm_head(model.roberta(hidden)[0][rows, places]).softmax(-1)
        verdicts[caption] = bool(chances[rows, ids[places]].min() < LEAST_CHANCE)
    return [verdicts[caption] for caption in captions]
