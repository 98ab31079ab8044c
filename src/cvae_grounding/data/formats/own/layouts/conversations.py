"""The conversations of LLaVA, ShareGPT and OpenAI's chat format, whose answers are captions."""

import re
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.names import FieldNames, plain
from cvae_grounding.data.formats.own.records import Object, is_objects

_SPEAKER_KEYS, _TEXT_KEYS = ("from", "role"), ("value", "content", "text")
_ANSWERERS = ("assistant", "gpt", "chatgpt", "model", "bot")
_MEDIA_KEYS = ("image", "images", "imageurl", "video", "videos", "videourl", "url", "path")
_QWEN_IMAGE = re.compile("<img>([^<]*)</img>")


def with_answers(fields: Object, names: FieldNames, where: str) -> Object:
    """With a conversation's answers in `assistant`, and any picture in its turns in `image`."""
    for name, value in fields.items():
        if not (answers := answers_in(value)):
            continue
        key = next(key for key in answers[0] if plain(key) in _TEXT_KEYS)
        shown = [medium for turn in value for medium in _media([turn, turn.get(key)])]
        beside = [medium for medium in _media(fields) if has_suffix(medium)]
        is_listed = any(isinstance(v, list) and len(_media({n: v})) > 1 for n, v in fields.items())
        if len(set(shown)) > 1 or is_listed:
            raise InputError(
                f"{where}: its conversation has several pictures or videos, and an answer could "
                "be about any of them. Give each its own conversation, or leave this one out."
            )
        # The user may call the answers by the list, by their key, or by both.
        field = next(filter(names.is_named, (f"{name}.{key}", name, key)), "assistant")
        rest = {other: fields[other] for other in fields if other != name}
        picture = {"image": shown[0]} if shown and not beside else {}
        return rest | picture | {field: [_text(answer.get(key)) for answer in answers]}
    return fields


def answers_in(value: Any) -> list[Object]:
    """The model's turns, if the value is a conversation."""
    return [
        turn
        for turn in (value if is_objects(value) else [])
        if any(plain(key) in _SPEAKER_KEYS and str(turn[key]).lower() in _ANSWERERS for key in turn)
        and any(plain(key) in _TEXT_KEYS for key in turn)
    ]


def _media(value: Any, is_medium: bool = False) -> list[str]:
    """The names of the pictures and videos in a value, however it nests them."""
    if isinstance(value, dict):
        return [m for key in value if plain(key) in _MEDIA_KEYS for m in _media(value[key], True)]
    if isinstance(value, list):
        return [medium for item in value for medium in _media(item, is_medium)]
    if not isinstance(value, str):
        return []
    return [value] if is_medium else _QWEN_IMAGE.findall(value)


def _text(content: Any) -> Any:
    """A turn's content is its text, or a list of parts."""
    if is_objects(content):
        return " ".join(str(part["text"]) for part in content if part.get("text"))
    return content
