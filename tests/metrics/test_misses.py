import numpy as np

import cvae_grounding as cg
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.outcomes import count_misses
from cvae_grounding.metrics.table import format_misses

TRUE, SHIFTED, FAR = (0, 0, 99, 99), (40, 0, 139, 99), (500, 500, 599, 599)


def test_each_miss_has_its_cause():
    # The word, its true box and its predicted one. The proposals are TRUE, SHIFTED and FAR.
    cases = {
        "hit": ("dogs", TRUE, TRUE),
        "no_box": ("dog", TRUE, None),
        "group": ("dogs", TRUE, SHIFTED),
        "no_fitting_proposal": ("dog", (200, 200, 299, 299), FAR),
        "near_miss": ("dog", TRUE, SHIFTED),
        "another_region": ("dog", TRUE, FAR),
    }
    for cause, (word, true, found) in cases.items():
        sentence = cg.Sentence((word,), (cg.Mention(0, "dog", (true,)),))
        scorer = Flickr30kScorer([Sample("park", (sentence,))])
        words = (cg.GroundedWord(0, "dog", found),) if found else ()
        given = {"park": [cg.GroundedSentence((word,), words)]}
        best = {"park": scorer.best_proposals("park", np.array([TRUE, SHIFTED, FAR]), np.zeros(3))}
        counts = count_misses(scorer.outcomes(given), scorer.outcomes(best))
        assert counts == dict.fromkeys(cases, 0) | {cause: 1}
    assert format_misses(counts | {"hit": 3}).splitlines() == [
        "Missed: 1 of 4",
        "another region: one would fit, but the box is elsewhere  1  25.0%",
    ]


def test_unseen_videos_do_not_lower_the_timed_caption_scores(tmp_path):
    text, path = "a dog runs far away", tmp_path / "references.json"
    entry = f'{{"timestamps": [[0, 5]], "sentences": ["{text}"]}}'
    path.write_text(f'{{"v_a": {entry}, "v_b": {entry}}}')
    samples = [Sample(f"v_{video}_segment_00", (), span=(0, 5)) for video in "ab"]
    scorer = ActivityNetScorer(samples, references=[path])
    written = {samples[0].id: [cg.GroundedSentence(cg.tokenize(text))]}
    for part, bleu in ((scorer, 0.5), (scorer.restricted(written), 1)):
        assert round(part.score_captions(written)["bleu_1"], 6) == bleu
