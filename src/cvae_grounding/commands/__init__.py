"""The verbs of `cvae-ground`. Each module has `main(args)` and is imported only when used."""
