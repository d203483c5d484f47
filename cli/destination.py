"""Where `embed` writes its texts. An input is overwritten only by --in-place."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..core.documents import ReadOptions, walk
from ..core.errors import WiremarkError
from ..service import Job, Row
from ..service.export import json_lines
from .saving import check_format, replacing


class Destination:
    """Checks what it can before the job runs. `typed` is --output, and none for --in-place."""

    def __init__(self, inputs: Sequence[str], typed: str | None, read: ReadOptions) -> None:
        self.output = output = Path(typed) if typed else None
        self.files = {
            file.name: file for path in inputs if path != "-" for file in walk(path, read) if not file.problem
        }
        self.as_rows = output is not None and output.suffix.lower() in (".jsonl", ".ndjson")
        needs_folder = len(inputs) > 1 or os.path.isdir(inputs[0]) or (typed or "").endswith("/")
        self.as_folder = output is not None and not self.as_rows and (needs_folder or output.is_dir())
        if "-" in inputs and (output is None or self.as_folder):
            raise WiremarkError("standard input has no file name to be written under; give --output FILE")
        if self.as_folder and output and output.is_file():
            raise WiremarkError(f"{output} is a file; for several texts, name a folder or a .jsonl file")
        if output:
            self._check_targets(output)
        if output and not output.is_dir():
            check_format(
                output, ("jsonl", "html"), "name a .txt file for one text, or a .jsonl file for rows"
            )

    def _check_targets(self, output: Path) -> None:
        targets = [output / file.relative for file in self.files.values()] if self.as_folder else [output]
        if len(set(targets)) < len(targets):
            raise WiremarkError("two inputs have the same name; give their common folder, or a .jsonl output")
        self.inputs = {file.location for file in self.files.values()}
        for target in targets:
            self._check(target)

    def _check(self, target: Path) -> Path:
        if os.path.realpath(target) in self.inputs:
            raise WiremarkError(
                f"{target} is an input; choose another --output, or overwrite with --in-place"
            )
        return target

    def saving(self, job: Job, rows: Iterable[Row]) -> Iterator[Row]:
        """Passes the rows on, once each is written."""
        if self.as_rows and self.output:
            with replacing(self.output) as stream:
                for row in rows:
                    stream.writelines(line.encode() for line in json_lines([row]))
                    yield row
            return
        unsaved = []
        for row in rows:
            if row.text is not None and (problem := self._save(job, row, row.text)):
                unsaved.append(f"{row.id} {problem}")
            yield row
        if unsaved:
            raise WiremarkError(
                f"{len(unsaved)} texts were not written: {unsaved[0]}; "
                f"`wiremark job results {job.id} --json` has them all"
            )

    def _save(self, job: Job, row: Row, text: str) -> str | None:
        file = self.files.get(row.source or "")
        if self.output and not self.as_folder:
            if job.done > 1:
                return "is one of several, which need a .jsonl output"
            target = self.output
        elif file is None or row.line is not None:
            return "is part of a table or archive, which needs a .jsonl output"
        elif self.output:
            target = self._check(self.output / (file.relative if row.encoding else f"{file.relative}.txt"))
        elif not row.encoding:
            return "is not a text file, so it can't be edited in place"
        elif str(os.stat(file.location).st_mtime_ns) != file.mtime:
            return "changed while it was being marked"
        elif row.edits:
            target = Path(file.location)
        else:
            return None
        with replacing(target) as stream:
            stream.write(text.encode(row.encoding or "utf-8"))
        return None
