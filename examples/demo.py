"""Start the service in a temporary home, and run one job of each kind over HTTP."""

import os
import tempfile
from pathlib import Path

from wiremark.evaluation.servers import serve
from wiremark.service import Generate, NewProfile, NewToken, Role, Text, connect

PROMPT = "Write a short story about a lighthouse keeper who finds a map."
ANSWER = Path(__file__).with_name("answer.txt").read_text().strip()
UNMARKED = (
    "The harbour office opened late on the morning after the storm. Outside, two men were pulling weed "
    "from a winch while a third wrote figures on the back of a tide table. Nobody had been hurt, which "
    "surprised everyone who had heard the wind."
)


def demonstrate(url: str, token: str) -> None:
    with connect(url, token) as client:
        print("\n1. Generate with SSGW (the first run downloads the model)", flush=True)
        model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        client.create_profile(NewProfile(name="stories", scheme="ssgw", settings={"model": model}))
        [story] = client.generate(PROMPT, Generate(profile="stories", min_new_tokens=200, max_new_tokens=200))
        print(f"{story.text}…")

        print("\n2. Mark an existing text", flush=True)
        [answer] = client.embed(ANSWER)
        print(", ".join(f"{edit.old} → {edit.new}" for edit in answer.edits))

        print("\n3. Detect")
        texts = {
            "generated": story.text,
            "embedded": answer.text,
            "before embedding": ANSWER,
            "unmarked": UNMARKED,
        }
        found = client.detect([Text(id=id, text=text or "") for id, text in texts.items()])
        for row in found:
            print(f"{row.id:18}{row.verdict:14}{row.profile:17}z {row.z_score:6.2f}   p {row.p_value:.2g}")

        print("\n4. History")
        for row in client.history():
            print(f"{row.time:%X}  {row.job}  {row.kind:10}{row.verdict:14}z {row.z_score:6.2f}   {row.id}")

        if [row.verdict == "watermarked" for row in found] != [True, True, False, False]:
            raise SystemExit("The marked texts, and only those, should have been flagged.")


def main() -> None:
    for name in [name for name in os.environ if name.startswith("WIREMARK_") and "SPACY" not in name]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["WIREMARK_HOME"] = home
        with connect() as local:
            token = local.create_token(NewToken(name="demo", role=Role.ADMIN)).token
        with serve(env={}, log=Path(home, "serve.log")) as url:
            print(f"Wiremark is serving at {url}")
            demonstrate(url, token)


if __name__ == "__main__":
    main()
