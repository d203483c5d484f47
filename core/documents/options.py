"""What users can say about their files."""

import codecs

from pydantic import BaseModel, ConfigDict, Field, field_validator


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text_column: str | None = Field(
        default=None, description="The column that holds the text. Default: `text`, in any letter case."
    )
    id_column: str | None = Field(
        default=None, description="The column that holds the id. Default: `id`, or else the file and line."
    )
    encoding: str | None = Field(
        default=None, description="The files' encoding. Default: UTF-8, UTF-16, UTF-32 or Windows-1252."
    )
    include: list[str] = Field(
        default=[], description="In folders and zip files, read only the paths that match one of these globs."
    )
    exclude: list[str] = Field(
        default=[], description="In folders and zip files, skip the paths that match one of these globs."
    )
    keep_fields: bool = Field(
        default=False, description="Keep each row's other fields, such as a prompt's `messages` and `seed`."
    )

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError("unknown encoding; give a name such as utf-8, cp1252 or shift_jis") from None
        return codecs.lookup(name).name

    @property
    def text_names(self) -> tuple[str, ...]:
        """The columns to look for the text in, the preferred one first."""
        if self.text_column:
            return (self.text_column,)
        return ("prompt", "text") if self.keep_fields else ("text",)
