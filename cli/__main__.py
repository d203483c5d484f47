"""The command's entry point."""

import gc


def run() -> None:
    # What the imports create lives until the end, so searching it for garbage only slows the start.
    gc.disable()
    from .main import main

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    try:
        main(prog_name="wiremark")
    finally:
        gc.freeze()  # Or the exit would spend most of a second collecting torch and its models.


if __name__ == "__main__":  # A spawned process imports this module again.
    run()
