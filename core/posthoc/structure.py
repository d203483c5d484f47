"""The parts of a text that are not the writer's own prose: code, markup, maths and quotations.

These are judged on the text as it was given, since they depend on line ends and on the shape of quote marks.
Every pattern is bounded or stops at the next opener, so that no input takes quadratic time.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

Range = tuple[int, int]

MARKDOWN = MarkdownIt("commonmark").disable("inline")
# A heading is a title, and links point at its words.
LOCKED_BLOCKS = {"fence", "code_block", "blockquote_open", "heading_open"}
LINE_END = re.compile(r"\r\n?|\n")
PARAGRAPH_END = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]|\u2029|\Z")

# Code and formulas are often pasted without a fence.
CODE_LINE = re.compile(
    r"""
    (?:\#|//|--\s|%|\$\s|>>>|@\w|[})\]])
    | (?:import|package|using)\s+[\w.]+(?:$|[;,]|\sas\s|\sfrom\s) | from\s+[\w.]+\s+import\s
    | (?:import|export)\s(?:[{*]|default\s|const\s) | (?:if|elif|while)\s\S+(?:\s\S+){0,2}:$
    | (?:def|fn|func|function|class|struct)\s+\w+\s?[(:{<] | (?:let|const|var)\s[\w\s:,]{1,60}=
    | (?:if|elif|else|for|while|with|try|except)\b.*[(=<>\[_].*:$
    | (?:SELECT|FROM|WHERE|INSERT|UPDATE|DELETE|CREATE|ALTER|JOIN|GROUP|ORDER|RUN|COPY)\s
    | (?:sudo|pip3?|npm|npx|yarn|git|docker|kubectl|apt|apt-get|brew|cargo|curl|echo|cd|mkdir|python3?)\s
    | [\w.\[\]'"]+(?:,\s\w+)*\s?[-+*/|:]?=
    | [\w.]+\((?!e?s\))
    | (?:-\s)?[a-z_][\w.-]*:(?:\s|$)
    | .*(?:[{}\[(\\]|\);)$
    | (?=.*;$).*[=_'"] | \S+(?:\s\S+){0,2};$ | .*(?:;\s(?:do|then)$|\s(?://|\s\#)\s)
    | return\s\S+(?:\s\S+){0,2}$ | for\s[\w,\s]{1,30}\sin\s\S+:$
    """,
    re.VERBOSE,
)
PLAIN_WORD = re.compile(r"\W*[^\W\d_]+(?:[-‐‑–—'’/][^\W\d_]+)*\W*")
CODE_SYMBOL = re.compile(r"[=<>{}\[\]\\^_+×÷≤≥≈∑∫]")

# To the end of the paragraph at most.
INLINE = r"(?:(?!\n[^\S\n]*\n)[\s\S]){1,2000}?"
TAG = r"</?[A-Za-z!?][^<>]*>"
VERBATIM = re.compile(
    rf"""
    \A\ufeff?---\r?\n[\s\S]{{0,5000}}?\n---
    | (?<!`)(?P<ticks>`+)(?!`){INLINE}(?<!`)(?P=ticks)(?!`)
    | <(?P<tag>pre|code|script|style|kbd|samp|tt|math|svg|textarea|blockquote|q|cite)(?:\s[^<>]*)?>
      [\s\S]*?(?:</(?P=tag)\s*>|\Z)
    | <!--[\s\S]*?(?:-->|\Z)
    | \\begin\{{(?P<name>(?!document|itemize|enumerate|abstract)[\w*]+)\}}[\s\S]*?(?:\\end\{{(?P=name)\}}|\Z)
    | \"\"\"[\s\S]{{0,5000}}?\"\"\" | '''[\s\S]{{0,5000}}?''' | /\*[\s*](?:(?!/\*)[\s\S]){{0,5000}}?\*/
    | \$\$[^$]{{1,2000}}\$\$ | \\\[(?:(?!\\\[)[\s\S]){{1,2000}}?\\\] | \\\((?:(?!\\\()[\s\S]){{1,2000}}?\\\)
    | (?<![\w$])\$(?!\s)[^$\n]{{1,200}}(?<!\s)\$(?!\d)
    """,
    re.VERBOSE | re.IGNORECASE,
)
MARKUP = re.compile(
    TAG
    + r"""
    | \]\((?:[^()]|\([^()]*\)){0,2000}\)       # a link's target and title
    | \[[^\[\]]*\](?!\()                       # a reference, a citation or a placeholder
    | ^[ ]{0,3}\[[^\[\]\n]+\]:.*
    | \{[^{}]*\}                               # a template's field or a macro's argument
    | &\#?\w+; | (?<!\w):\w+:
    """,
    re.VERBOSE | re.MULTILINE,
)
# URLs, addresses, paths, identifiers, options and calls: a run without spaces that is more than a word.
CHUNK = re.compile(r"[^\s—–]+")
TECHNICAL = re.compile(
    r"[/\\@=^+|]\w|\w[/\\=^+]|[^\W_][._:]+[^\W_]|\w[(\[]|(?<!\w)(?:--?|[#$%.])\w|[a-z][A-Z]|\d"
)
OPERANDS = re.compile(r"(?<!\w)(?:\w+ )?(?:[=≠≈≤≥<>×÷^]|[=!<>]=|(?<=\w )[+*/])(?= (\w+))")
# A word that a line end splits in two.
HYPHENATED = re.compile(r"(?<!\w)\w+[-\u00ad][^\S\r\n]*[\r\n]\s*\w+")

QUOTE_MARK = re.compile(
    r"""(?P<double>``|''|["“”„‟«»「」『』＂〝〞]|&(?:quot|[lr]dquo|[lr]aquo);)|['`‘’‚‛‹›]|&[lr]squo;"""
)


def structural_ranges(text: str) -> Iterator[Range]:
    lines = [0, *(end.end() for end in LINE_END.finditer(text)), len(text)]
    for block in MARKDOWN.parse(text.replace("\ufeff", "", 1)):
        if block.type in LOCKED_BLOCKS and block.map:
            yield lines[block.map[0]], lines[block.map[1]]
    yield from unfenced_code(text, lines)
    for pattern in (VERBATIM, MARKUP, HYPHENATED):
        yield from (match.span() for match in pattern.finditer(text))
    for match in OPERANDS.finditer(text):
        yield match.start(), match.end(1)
    for chunk in CHUNK.finditer(text):
        if TECHNICAL.search(chunk[0]):
            yield chunk.span()


def unfenced_code(text: str, lines: list[int]) -> Iterator[Range]:
    """Lines of code, and the fragments that follow them, like "end" or "return total"."""
    in_code = False
    for start, end in pairwise(lines):
        line = text[start:end].strip()
        if is_code(line):
            in_code = not line.startswith("#") or in_code  # this one may be a heading
            yield start, end
        elif in_code and line:
            in_code = line[0].islower() and (text[start] in " \t" or line.count(" ") < 4)
            if in_code:
                yield start, end


def is_code(line: str) -> bool:
    if len(line) <= 200 and CODE_LINE.match(line):
        return True
    chunks = re.sub(TAG, " ", line).split()
    plain = sum(len(chunk) > 1 and PLAIN_WORD.fullmatch(chunk[:60]) is not None for chunk in chunks)
    return plain < 0.5 * len(chunks) and CODE_SYMBOL.search(line) is not None


def quotations(text: str, locked: bytearray) -> Iterator[Range]:
    """A mark's neighbours tell whether it opens or closes, as each language shapes them differently."""
    ends = [match.start() for match in PARAGRAPH_END.finditer(text)]
    doubles: list[int] = []
    single = limit = -1
    for mark in QUOTE_MARK.finditer(text):
        start, end = mark.span()
        before, after = text[start - 1 : start] or " ", text[end : end + 1] or " "
        opens = not after.isspace() and (before.isspace() or before in "([{—–*_>:") and after not in ".,;:!?)"
        closes = not before.isspace() and not after.isalnum() and not opens
        if locked[start] and locked[start - 1] and locked[min(end, len(text) - 1)]:
            continue  # inside code or markup
        if not mark["double"]:
            # A closing single quote looks like a plural's apostrophe, so the paragraph's last one counts.
            if opens:
                single, limit = start, ends[bisect(ends, start)]
            elif closes and start < limit:
                yield single, end
                single = start
        elif doubles and not opens:
            yield doubles.pop(), end
        elif not closes:
            doubles.append(start)
    # A quotation of several paragraphs opens each, and closes only the last.
    for start in doubles:
        yield start, ends[bisect(ends, start)]
