"""The command's entry point."""

import gc


def run() -> None:
    # What the imports create lives until the end, so searching it for garbage only slows the start.
    gc.disable()
    from .main import main

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    main(prog_name="wiremark")


if __name__ == "__main__":  # A spawned process imports this module again.
    run()
