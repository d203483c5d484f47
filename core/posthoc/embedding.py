"""Marking existing texts, with either post-hoc scheme."""

from collections.abc import Sequence
from itertools import pairwise

from ..canonical import canonical
from ..detection.detector import Detector
from ..errors import WiremarkError
from ..profile import Profile
from ..scheme import get_scheme
from ..scores import Verdict
from .editing import splice
from .language import WORD, is_english, other_script
from .pipeline import batches, check_pipeline, parse
from .protection import lock_structure, lock_words, term_pattern
from .request import MAX_CHARACTERS, Edit, Embedded, EmbedOptions
from .scheme import Parsed, PosthocScheme

MIN_WORDS = 15
NOT_ENGLISH = "the text is not English prose, and only that can be marked"
# How many characters are held parsed at once.
GROUP = 200_000


def embed(profile: Profile, texts: Sequence[str], options: EmbedOptions) -> list[Embedded | WiremarkError]:
    """A result for each text. What is wrong with the profile or a model is raised instead."""
    scheme = get_scheme(profile.scheme)
    if not isinstance(scheme, PosthocScheme):
        raise WiremarkError(
            f"profile {profile.name!r} uses {profile.scheme}, which marks while generating; "
            "to mark existing text, use a profile of the synonym or dependency scheme"
        )
    check_pipeline(profile)
    detector = Detector([profile])
    errors = [refusal(text) for text in texts]
    usable = [text for text, error in zip(texts, errors, strict=True) if error is None]
    groups = batches(usable, GROUP)
    results = (done for group in groups for done in mark(scheme, profile, detector, group, options))
    return [error or next(results) for error in errors]


def refusal(text: str) -> WiremarkError | None:
    if len(text) > MAX_CHARACTERS:
        return WiremarkError(
            f"the text has {len(text):,} characters, and at most {MAX_CHARACTERS:,} can be marked; split it"
        )
    return None if text.strip() else WiremarkError("the text is empty; give the text to mark")


def mark(
    scheme: PosthocScheme, profile: Profile, detector: Detector, texts: list[str], options: EmbedOptions
) -> list[Embedded]:
    results = [Embedded(text, [], score) for text, score in zip(texts, detector.check(texts), strict=True)]
    pending = []
    for result in results:
        if result.score.verdict != Verdict.WATERMARKED:
            locked = lock_structure(result.text)
            result.reason = obstacle(result.text, locked)
            if result.reason is None:
                pending.append((result, locked))
    if not pending:
        return results

    parsed = prepare([(result.text, locked) for result, locked in pending], options)
    for (result, _), text, edits in zip(pending, parsed, scheme.edits(profile, parsed, options), strict=True):
        result.edits = in_original(text, edits)
        result.text = splice(text.original, result.edits)
        if not edits:
            result.reason = "no word that counts towards the mark can be safely replaced"
    edited = [result for result in results if result.edits]
    for result, score in zip(edited, detector.check([result.text for result in edited]), strict=True):
        result.score = score
        if score.verdict != Verdict.WATERMARKED:
            score.verdict = Verdict.WEAK
    return results


def obstacle(text: str, locked: bytearray) -> str | None:
    """Why the text cannot carry a mark at all."""
    words = list(WORD.finditer(text))
    prose = [word[0] for word in words if not locked[word.start()]]
    if other_script(text) and not is_english(prose):
        return NOT_ENGLISH
    if len(words) < MIN_WORDS:
        return f"the text is too short to carry a mark: it needs {MIN_WORDS} words at the very least"
    if len(prose) < MIN_WORDS and 2 * len(prose) < len(words):
        return "the text is nearly all code, markup or quotation, which is never edited"
    return None if is_english(prose) else NOT_ENGLISH


def prepare(texts: Sequence[tuple[str, bytearray]], options: EmbedOptions) -> list[Parsed]:
    """Parse texts that come with their `lock_structure`, and complete their locks."""
    terms = term_pattern(options.protect)
    forms = [canonical(text) for text, _ in texts]
    parsed = []
    for (text, locked), form, doc in zip(texts, forms, parse([form.text for form in forms]), strict=True):
        lock_words(locked, form, doc, terms)
        parsed.append(Parsed(text, form, doc, locked))
    return parsed


def in_original(text: Parsed, edits: list[Edit]) -> list[Edit]:
    edits = sorted(edits)
    overlap = any(first.end > second.start for first, second in pairwise(edits))
    if overlap or not all(text.editable(edit.start, edit.end) for edit in edits):
        raise RuntimeError("a scheme proposed edits that overlap or touch protected text")
    apostrophe = "’" if text.original.count("’") > text.original.count("'") else "'"
    places = [text.form.original(edit.start, edit.end) for edit in edits]
    return [
        Edit(start, end, text.original[start:end], edit.new.replace("'", apostrophe))
        for (start, end), edit in zip(places, edits, strict=True)
    ]
