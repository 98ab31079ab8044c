"""Generated pictures and videos, and tiny random networks that need no download."""

import json
import string
import struct
from fractions import Fraction

import numpy as np
import torch
from PIL import Image, ImageDraw

DETECTOR_SIZE = 64
"""The `--size` at which the tiny detector is quick: 16 patches."""


def draw_picture(seed=0, size=(96, 64)):
    """Three coloured rectangles on a coloured ground."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", size, tuple(rng.integers(256, size=3).tolist()))
    for _ in range(3):
        corners = np.sort(rng.integers(size, size=(2, 2)), axis=0).ravel().tolist()
        ImageDraw.Draw(image).rectangle(corners, tuple(rng.integers(256, size=3).tolist()))
    return image


def write_pictures(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        draw_picture(seed).save(folder / name)
    return folder


def write_video(path, seconds=4, rate=5, codec="mpeg4", rotation=0):
    """A 64 × 48 video whose frames show their own number, which `frame_number` reads."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate)
        stream.width, stream.height, stream.pix_fmt, stream.bit_rate = 64, 48, "yuv420p", 400_000
        for number in range(round(seconds * rate)):
            bits = (number >> np.arange(12) & 1).reshape(3, 4).astype(np.uint8)
            image = Image.fromarray(np.kron(bits * 255, np.ones((16, 16), np.uint8)))
            frame = av.VideoFrame.from_image(image.convert("RGB"))
            frame.pts, frame.time_base = number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if rotation:
        _rotate(path, rotation)
    return path


def _rotate(path, degrees):
    """Set an MP4 track's display matrix, as a phone does. Early PyAV can read one but not write."""
    data, angle = bytearray(path.read_bytes()), np.radians(degrees)
    cos, sin = (round(2**16 * value) for value in (np.cos(angle), np.sin(angle)))
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, cos, -sin, 0, sin, cos)
    path.write_bytes(data)


def frame_number(image):
    bits = np.asarray(image.convert("L"))[8::16, 8::16].ravel() > 127
    return int(bits @ (1 << np.arange(12)))


def write_detector(folder, kind="owlvit"):
    """An OWL-ViT or OWLv2 whose tokens are letters. Its region features have a width of 17."""
    from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, CLIPTokenizer

    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    tokens = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!").save_pretrained(folder)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    text = {
        "vocab_size": len(tokens),
        "max_position_embeddings": 32,
        "bos_token_id": len(tokens) - 2,
        "eos_token_id": len(tokens) - 1,
    }
    config = AutoConfig.for_model(
        kind,
        text_config=sizes | text,
        vision_config=sizes | {"image_size": 96, "patch_size": 16},
        projection_dim=16,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = AutoModelForZeroShotObjectDetection.from_config(config)
        for name, weight in model.named_parameters():
            if "_head" in name:  # as they are initialised, the heads saturate
                torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    return folder


def write_appearance_model(folder):
    """A SigLIP of 4 × 4 patches, whose embeddings have a width of 24."""
    from transformers import SiglipConfig, SiglipModel

    sizes = {
        "hidden_size": 24,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    text = {"vocab_size": 30, "bos_token_id": 1, "eos_token_id": 2}
    vision = {"image_size": 32, "patch_size": 8}
    config = SiglipConfig(text_config=sizes | text, vision_config=sizes | vision)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        SiglipModel(config).save_pretrained(folder)
    return folder


def write_tokenizer(folder, template="$A"):
    """Its tokens are letters. `</s>` is 1, and also pads."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors

    tokens = ["<unk>", "</s>", " ", ".", *string.ascii_lowercase]
    tokenizer = Tokenizer(models.WordLevel({t: n for n, t in enumerate(tokens)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.post_processor = processors.TemplateProcessing(template, None, [("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "</s>"}')
    return folder


def write_language_model(folder):
    """A GPT-2 of width 12, whose tokens are letters."""
    from transformers import GPT2Config, GPT2LMHeadModel

    tokens = {"vocab_size": 30, "bos_token_id": 1, "eos_token_id": 1}
    config = GPT2Config(n_positions=64, n_embd=12, n_layer=2, n_head=2, **tokens)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = GPT2LMHeadModel(config)
        for weight in model.parameters():  # so that the biases and norms matter too
            weight.data += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return write_tokenizer(folder)


def write_cnn(folder):
    """A timm ResNet whose grid is 2 × 2 cells of width 8."""
    import timm
    from safetensors.torch import save_file

    arguments = {"channels": [8, 8, 8, 8]}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = timm.create_model("resnet10t", **arguments)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {
        "architecture": "resnet10t",
        "model_args": arguments,
        "pretrained_cfg": model.pretrained_cfg | {"input_size": [3, 64, 64]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
