"""Writes the same captions in each layout that users bring.

A writer takes the captions of each picture, or the timed captions of each video, and returns the
text of a file.
"""

import csv
import io
import json


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def dumps(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


def pairs(captions):
    return [(name, text) for name, texts in captions.items() for text in texts]


def wide(captions, header):
    most = max(map(len, captions.values()))
    rows = [[name, *texts, *[""] * (most - len(texts))] for name, texts in captions.items()]
    return [["image", *map(header, range(most))], *rows]


def coco(captions):
    ids = {name: 100 + number for number, name in enumerate(captions)}
    return {
        "info": {"description": "A dataset"},
        "images": [{"id": ids[name], "file_name": name} for name in captions],
        "annotations": [
            {"id": number, "image_id": ids[name], "caption": text}
            for number, (name, text) in enumerate(pairs(captions))
        ],
    }


def karpathy(captions):
    def sentence(text):
        return {"tokens": text.split(), "raw": text, "imgid": 0, "sentid": 0}

    images = [
        {"imgid": number, "filename": name, "sentences": list(map(sentence, texts))}
        for number, (name, texts) in enumerate(captions.items())
    ]
    return {"images": images, "dataset": "mine"}


def textcaps(captions):
    rows = [
        {"image_id": name[:-4], "image_path": f"train/{name}", "caption_str": text}
        | {"caption_tokens": text.split(), "reference_strs": captions[name]}
        for name, text in pairs(captions)
    ]
    return {"dataset_name": "textcaps", "data": rows}


TABLES = {
    "rows": lambda c: [["id", "caption"], *pairs(c)],
    "numbered columns": lambda c: wide(c, "caption_{}".format),
    "repeated columns": lambda c: wide(c, lambda _: "caption"),
    "a JSON list in a cell": lambda c: [["file", "captions"], *((n, json.dumps(c[n])) for n in c)],
    "a Python list in a cell": lambda c: [["file", "raw"], *((n, repr(c[n])) for n in c)],
    "a tuple in a cell": lambda c: [["file", "text"], *((n, repr(tuple(c[n]))) for n in c)],
    "numbered names": lambda c: [["image", "caption"], *((f"{n}#1", t) for n, t in pairs(c))],
    "Kaggle": lambda c: [
        ["image_name", "comment_number", "comment"],
        *((name, 0, text) for name, text in pairs(c)),
    ],
}
DOCUMENTS = {
    "JSON Lines": lambda c: "".join(
        f"{json.dumps({'id': name, 'caption': text}, ensure_ascii=False)}\n"
        for name, text in pairs(c)
    ),
    "JSON list": lambda c: dumps([{"image": name, "captions": c[name]} for name in c]),
    "map": dumps,
    "columns": lambda c: dumps({"image": list(c), "caption": list(c.values())}),
    "COCO": lambda c: dumps(coco(c)),
    "Karpathy": lambda c: dumps(karpathy(c)),
    "under two keys": lambda c: dumps({"set": {"items": [{"file": n, "text": c[n]} for n in c]}}),
    "tokens": lambda c: dumps([{"file": name, "tokens": t.split()} for name, t in pairs(c)]),
    "TextCaps": lambda c: dumps(textcaps(c)),
}


def clock(seconds, point="."):
    return f"00:{int(seconds // 60):02d}:{seconds % 60:06.3f}".replace(".", point)


def timed(videos):
    return [(name, *row) for name, rows in videos.items() for row in rows]


TIMED_TABLES = {
    "rows": lambda v: [["video", "start", "end", "caption"], *timed(v)],
    "EPIC-KITCHENS": lambda v: [
        [
            *("narration_id", "participant_id", "video_id", "narration_timestamp"),
            *("start_timestamp", "stop_timestamp", "start_frame", "stop_frame"),
            *("narration", "verb"),
        ],
        *(
            (f"{name}_{n}", "P01", name, clock(start), clock(start), clock(end), 1, 9, text, "take")
            for n, (name, start, end, text) in enumerate(timed(v))
        ),
    ],
}
TIMED_DOCUMENTS = {
    "ActivityNet Captions": lambda v: dumps(
        {
            name: {
                "duration": 99,
                "timestamps": [row[:2] for row in rows],
                "sentences": [row[2] for row in rows],
            }
            for name, rows in v.items()
        }
    ),
    "YouCook2": lambda v: dumps(
        {
            "database": {
                name: {"annotations": [{"id": 0, "segment": r[:2], "sentence": r[2]} for r in rows]}
                for name, rows in v.items()
            }
        }
    ),
}


def webvtt(rows):
    cues = (f"{clock(start)} --> {clock(end)} align:start\n{text}\n" for start, end, text in rows)
    return "\n".join(["WEBVTT\n", "NOTE made by hand\n", *cues])


def srt(rows):
    return "\n".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{text}\n"
        for number, (start, end, text) in enumerate(rows, 1)
    )
