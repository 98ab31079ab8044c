import json
import shutil

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, OwlViTForObjectDetection

from cvae_grounding import Extractor, ExtractorSettings
from cvae_grounding.features.extraction.settings import DEFAULT_DETECTOR, PINNED
from cvae_grounding.features.extraction.text_encoder import TextEncoder

TEXTS = [
    "dog",
    "dog house",
    "dog's T-shirt",
    "a red ball",
    "a red",
    "3 ships",
    "größer  straße",
    "",
]


def assert_as_transformers(name, revision=None):
    model = OwlViTForObjectDetection.from_pretrained(name, revision=revision).owlvit
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    with torch.no_grad():
        alone = (model.text_model(**tokenizer([text], return_tensors="pt")) for text in TEXTS)
        wanted = model.text_projection(torch.cat([output.pooler_output for output in alone]))
    found = TextEncoder(name, revision)(TEXTS)[:, :-1]
    torch.testing.assert_close(found, wanted / wanted.norm(dim=1, keepdim=True))


def test_texts_that_share_their_beginnings_get_the_rows_of_transformers(detector):
    assert_as_transformers(str(detector))


def test_so_they_do_with_the_real_vocabulary(real_data):
    assert_as_transformers(DEFAULT_DETECTOR, PINNED[DEFAULT_DETECTOR])


def test_a_folder_as_older_transformers_saved_it_gives_the_same(detector, tmp_path):
    old = shutil.copytree(detector, tmp_path / "old")
    torch.save(load_file(old / "model.safetensors"), old / "pytorch_model.bin")
    vocabulary = json.loads((old / "tokenizer.json").read_text())["model"]["vocab"]
    (old / "vocab.json").write_text(json.dumps(vocabulary))
    (old / "merges.txt").write_text("#version: 0.2\n")
    for name in ("model.safetensors", "tokenizer.json"):
        (old / name).unlink()
    torch.testing.assert_close(TextEncoder(str(old))(TEXTS), TextEncoder(str(detector))(TEXTS))


def test_a_long_phrase_keeps_its_noun(detector):
    long = "very " * 20
    rows = TextEncoder(str(detector))([f"{long} dog", f"{long} cat", f"so {long} dog"])
    assert not torch.allclose(rows[0], rows[1], atol=1e-3)
    torch.testing.assert_close(rows[0], rows[2])


def test_a_folder_that_is_saved_again_gives_new_rows(detector, tmp_path):
    settings = ExtractorSettings(detector=str(shutil.copytree(detector, tmp_path / "own")), size=64)
    before = Extractor(settings, "cpu").classifier(["quokka"]).weight
    weights = {n: w.clone() for n, w in load_file(detector / "model.safetensors").items()}
    weights["owlvit.text_projection.weight"] *= -1
    save_file(weights, tmp_path / "own/model.safetensors")
    after = Extractor(settings, "cpu").classifier(["quokka"]).weight
    torch.testing.assert_close(after[:, :-1], -before[:, :-1])
