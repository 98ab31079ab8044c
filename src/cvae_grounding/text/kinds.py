"""Everyday English nouns, and the broader names under which detection datasets have them."""

_KINDS = {
    "person": """
        adult artist athlete baby baker bicyclist biker boy boxer bride businessman businesswoman
        catcher cheerleader chef child climber clown coach cook cowboy customer cyclist dad dancer
        daughter doctor driver drummer farmer father female firefighter fireman fisherman friend
        gentleman girl goalie goalkeeper golfer grandfather grandma grandmother grandpa groom
        guitarist guy gymnast hiker human husband individual infant jockey jogger kayaker kid lady
        male man mom mother motorcyclist musician nurse officer passenger pedestrian performer
        photographer pilot player policeman racer referee rider runner shopper singer skateboarder
        skater skier snowboarder soldier son spectator student surfer swimmer teacher teen teenager
        toddler tourist umpire vendor waiter waitress wife woman worker wrestler youngster youth
        """,
    "dog": "beagle bulldog collie dalmatian labrador poodle pug pup puppy retriever terrier",
    "cat": "kitten kitty tabby",
    "horse": "foal pony",
    "cow": "bull calf cattle ox",
    "sheep": "lamb",
    "bird": "duck eagle goose gull owl parrot pigeon seagull swan",
    "bicycle": "bike",
    "motorcycle": "moped motorbike",
    "car": "automobile jeep sedan suv taxi",
    "truck": "lorry pickup",
    "airplane": "aeroplane aircraft airliner jet jetliner plane",
    "boat": "canoe ferry kayak sailboat ship yacht",
    "train": "locomotive tram",
    "couch": "sofa",
    "dining table": "table",
    "tv": "television",
    "cell phone": "cellphone phone smartphone",
    "refrigerator": "fridge",
    "cup": "mug",
    "donut": "doughnut",
    "handbag": "purse",
    "fire hydrant": "hydrant",
    "sports ball": "ball",
    "tennis racket": "racket racquet",
}

BROADER = {noun: kind for kind, nouns in _KINDS.items() for noun in nouns.split()}
"""By a noun in the singular, such as "woman", its kind as COCO names it."""
