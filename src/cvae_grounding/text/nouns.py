"""Everyday things, by which boxes are ranked whatever the user's classes are."""

# ruff: noqa: SIM905

EVERYDAY_NOUNS = tuple(
    """
    person man woman boy girl child baby crowd face head hair beard hand arm leg foot
    shirt jacket coat sweater dress skirt pants jeans shorts suit swimsuit uniform hat helmet
    glasses scarf glove tie shoe boot bag backpack umbrella necklace watch
    dog cat horse cow sheep goat pig bird duck chicken fish bear elephant giraffe zebra monkey
    rabbit insect
    car truck bus train bicycle motorcycle boat airplane tractor cart stroller wheel
    sky cloud sun mountain hill rock sand snow ice water wave ocean lake river beach field grass
    forest tree bush plant flower leaf fire smoke ground
    street road sidewalk path bridge building house tower roof wall window door stairs fence pole
    sign flag bench statue fountain tent pool playground stage floor ceiling
    table chair couch bed desk shelf cabinet counter lamp mirror curtain rug pillow blanket towel
    sink toilet bathtub oven stove refrigerator microwave blender clock vase candle painting
    television computer laptop keyboard phone camera microphone book paper pen box basket bucket
    rope ladder stick brush hammer scissors machine toy balloon
    plate bowl cup glass bottle jar pan pot lid knife fork spoon tray
    food bread cake pizza sandwich pasta rice soup salad meat egg cheese dough sauce fruit apple
    banana orange lemon vegetable tomato potato onion carrot pepper mushroom drink
    ball bat racket net frisbee kite skateboard surfboard snowboard ski swing slide
    guitar piano drum violin trumpet
    """.split()
)
